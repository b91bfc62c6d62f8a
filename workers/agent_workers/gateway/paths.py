"""A request's path, as the routes match it."""

from __future__ import annotations

from urllib.parse import quote, unquote

from starlette.convertors import StringConvertor, register_url_convertor
from starlette.types import Scope


def own_path(scope: Scope) -> str:
    """The path without the prefix at which a proxy serves the gateway."""
    path: str = scope["path"].removeprefix(scope.get("root_path", ""))
    return path


class _Escaped(StringConvertor):
    """`{id:escaped}` in a route matches a percent-encoded id, which may contain any character, even a slash."""

    def convert(self, value: str) -> str:
        return unquote(value)

    def to_string(self, value: str) -> str:
        return quote(value, safe="")


register_url_convertor("escaped", _Escaped())


def keep_escapes(scope: Scope) -> None:
    """Encodes the path's segments again. The server has decoded them, which splits an id such as `a%2Fevents`."""
    if own_path(scope).startswith("/v1/") and scope.get("raw_path"):
        scope["path"] = "/".join(quote(unquote(segment), safe="") for segment in scope["raw_path"].split(b"/"))
