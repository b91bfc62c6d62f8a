"""Finds credentials in data and in error messages, by their names and their forms, and hides them."""

from __future__ import annotations

import re
from typing import Any, TypeVar

T = TypeVar("T")

HIDDEN = "[hidden]"

_WORDS = "pass(?:word|wd|phrase)|pwd|secret|token|api.?key|authorization|cookie|credential"
_NAME = re.compile(rf"(?:{_WORDS}|(?:access|private|secret|signing).?key|auth|webhook(?:.?url)?)s?$", re.I)
_SHORTEST_KEY = 16
"""Under a name that only ends in "key", a shorter text is more likely a key to sort by or look up."""
_ORDINARY = re.compile(r".{0,7}|[a-z]{0,11}")
"""A credential like this is hidden only under its own name, since elsewhere it may be an ordinary word."""

_IN_A_URL = re.compile(
    r"(?<=://)[^\s/?#]{1,2000}(?=@)"
    rf"|(?P<name>[?&#][\w.-]{{0,40}}(?:{_WORDS}|key|sig|signature|auth|hmac)=)[^\s&#\"'<>]+",
    re.I,
)
_KEY = re.compile(
    r"(?<![\w-])(?:(?:sk|rk|gsk|xai|hf|whsec|gh[opsu]|github_pat|xox[a-z])[-_]|AIza|A[KS]IA|eyJ)[\w.-]{16,}"
    r"|(?P<name>\b(?:Bearer|Basic) )(?![A-Za-z][a-z]*\b)[\w.~+/=-]{8,}"
    rf"|(?P<pair>(?i:{_WORDS})(?:=|[\"']: ?[\"']))[^\s\"'&;,]+"
)
_SPEAKS_OF_A_KEY = re.compile(rf"(?:{_WORDS}|key|authentication|unauthorized)s?\b", re.I)
_WORD = re.compile(r"[\w*+=-]{12,}")


def without_url_secrets(text: str) -> str:
    """Hides the user and password of each URL, and the parameters that sign it."""
    return _IN_A_URL.sub(_hide, text)


def without_echoed_keys(error: str) -> str:
    """For an error's text. If it speaks of a key, then any long word with a digit in it may be that key."""
    error = _without_known_forms(error)
    if not _SPEAKS_OF_A_KEY.search(error):
        return error
    return _WORD.sub(lambda word: HIDDEN if re.search(r"\d", word[0]) else word[0], error)


class Credentials:
    """Remembers the credentials that it has found, so that it can hide them wherever else they turn up."""

    def __init__(self) -> None:
        self._known: set[str] = set()

    def hidden_in(self, data: T, name: str = "", *, is_inside_one: bool = False) -> T:
        """A copy in which each text is hidden if its name or its form is a credential's."""
        value: Any = data
        if isinstance(data, dict):
            inside = is_inside_one or bool(_NAME.search(name))
            value = {key: self.hidden_in(item, str(key), is_inside_one=inside) for key, item in data.items()}
        elif isinstance(data, list | tuple):
            items = [self.hidden_in(item, name, is_inside_one=is_inside_one) for item in data]
            value = tuple(items) if isinstance(data, tuple) else items
        elif isinstance(data, str) and data and _is_named_as_one(name, data):
            self._known |= {data, data.rpartition(" ")[2]} if data.startswith(("Bearer ", "Basic ")) else {data}
            value = HIDDEN
        elif isinstance(data, str) and is_inside_one:  # it may be only a user's name, so it stays elsewhere
            value = HIDDEN
        elif isinstance(data, str) and (value := _without_known_forms(data)) != data:
            self._known.add(data)
        return data if value == data else value  # an unchanged value keeps its class

    def hidden_everywhere(self, document: T) -> T:
        """A copy of plain JSON without the credentials that `hidden_in` has found."""
        known = sorted((each for each in self._known if not _ORDINARY.fullmatch(each)), key=len, reverse=True)
        if not known:
            return document
        pattern = re.compile("|".join(map(re.escape, known)))

        def walk(value: Any) -> Any:
            if isinstance(value, dict):
                return {key: walk(item) for key, item in value.items()}
            if isinstance(value, list):
                return list(map(walk, value))
            return pattern.sub(HIDDEN, value) if isinstance(value, str) else value

        return walk(document)  # type: ignore[no-any-return]


def _is_named_as_one(name: str, text: str) -> bool:
    return bool(_NAME.search(name)) or (name.lower().endswith(("key", "keys")) and len(text) >= _SHORTEST_KEY)


def _without_known_forms(text: str) -> str:
    return _KEY.sub(_hide, without_url_secrets(text))


def _hide(found: re.Match[str]) -> str:
    """Keeps the name that led up to the credential."""
    return (found[found.lastgroup] if found.lastgroup else "") + HIDDEN
