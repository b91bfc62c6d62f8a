"""The tools of a Model Context Protocol server, as a toolkit."""

from __future__ import annotations

import asyncio
import base64
import json
import re
import zlib
from collections import Counter
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any, Self, Unpack
from urllib.parse import unquote

from agent_core.support.extras import needs_extra
from agent_core.tools.function import Function
from agent_core.tools.mcp_connection import Connection, HttpServer, StdioServer, on_mcp_loop
from agent_core.tools.signature import Signature
from agent_core.tools.toolkit import Toolkit, ToolkitOptions
from agent_core.values.media import Audio, File, Image, Media, Video

with needs_extra("mcp"):
    from mcp import Client, types

_LONGEST_NAME = 64
_MEDIA_OF_FAMILY: dict[str, type[Image | Audio | Video]] = {"image": Image, "audio": Audio, "video": Video}


class MCPToolError(Exception):
    """The server ran the tool, and says that it failed."""


class MCPTools(Toolkit):
    """The tools of an MCP server. Each process connects when a run first needs them.

    Args:
        command: Starts a server on standard streams. It is split into words as a shell would, but no shell runs it.
        url: The address of a Streamable HTTP server, instead.
        env: Variables for the command, which otherwise inherits only a few, such as `PATH` and `HOME`.
        headers: Sent with each request to the url.
        timeout: Seconds allowed for connecting, and for each call.
        name: Names the toolkit in errors.
        options: Those of `Toolkit`, such as `include_tools` and `requires_confirmation_tools`.
    """

    def __init__(
        self,
        command: str | None = None,
        *,
        url: str | None = None,
        env: Mapping[str, str] | None = None,
        headers: Mapping[str, str] | None = None,
        timeout: float = 60,
        name: str = "mcp",
        **options: Unpack[ToolkitOptions],
    ) -> None:
        if timeout <= 0:
            raise ValueError("MCPTools' timeout must be above zero.")
        if command is not None and url is None and headers is None:
            self._connection = Connection(StdioServer(command, env), timeout)
        elif url is not None and command is None and env is None:
            self._connection = Connection(HttpServer(url, headers), timeout)
        else:
            raise ValueError("MCPTools takes either command (with env, if you like) or url (with headers).")
        self._listed = False
        super().__init__(name, **options)

    @property
    def functions(self) -> dict[str, Function]:
        """The server's tools. The first read blocks while the server lists them; later reads never block."""
        if not self._listed:
            on_mcp_loop(self._list()).result()
        self.check()
        return super().functions

    def check(self) -> None:
        """Refuses a misspelt tool name, but only once the tools are listed: building an agent doesn't connect."""
        if self._listed:
            super().check()

    def close(self) -> None:
        """Disconnects now instead of at exit, and stops the command. A later call connects again."""
        on_mcp_loop(self._connection.close()).result()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await asyncio.wrap_future(on_mcp_loop(self._connection.close()))

    async def _list(self) -> None:
        tools = await self._connection.ask(_all_tools)
        if self._listed:  # another thread asked at the same time
            return
        names = _names_for_models([tool.name for tool in tools])
        self._rename(names)
        for tool in tools:
            self.register(self._function(tool, names[tool.name]))
        self._listed = True

    def _rename(self, names: dict[str, str]) -> None:
        """Translates the names in `include_tools` and the like from the server's names to those that models see."""

        def renamed(given: Sequence[str]) -> list[str]:
            return [names.get(name, name) for name in given]

        self.include_tools = self.include_tools and renamed(self.include_tools)
        self.exclude_tools = renamed(self.exclude_tools)
        self._flagged = {option: renamed(given) for option, given in self._flagged.items()}

    def _function(self, tool: types.Tool, name: str) -> Function:
        async def call(**arguments: Any) -> str | list[Any]:
            asking = self._connection.ask(lambda client: client.call_tool(tool.name, arguments))
            result = await asyncio.wrap_future(on_mcp_loop(asking))
            if result.is_error:
                raise MCPToolError(_as_text(result))
            text, files = _as_text(result), [file for file in map(_block_as_file, result.content) if file]
            return [text, *files] if files else text

        # OpenAI refuses an object schema that has no `properties`.
        return _RemoteFunction(name, tool.description or tool.title, {"properties": {}, **tool.input_schema}, call)


class _RemoteFunction(Function):
    @cached_property
    def signature(self) -> Signature:
        assert self.entrypoint is not None
        return _Unchecked(self.entrypoint)


class _Unchecked(Signature):
    """Passes arguments on unchanged. The server validates them, and one named `agent` has no special meaning."""

    def validate(self, arguments: Mapping[str, Any]) -> dict[str, Any]:
        return dict(arguments)


async def _all_tools(client: Client) -> list[types.Tool]:
    tools: list[types.Tool] = []
    seen: set[str | None] = set()
    cursor = None
    while cursor not in seen:  # the last page's cursor is None, and a broken server repeats a cursor
        seen.add(cursor)
        page = await client.list_tools(cursor=cursor)
        tools += page.tools
        cursor = page.next_cursor
    return tools


def _names_for_models(names: list[str]) -> dict[str, str]:
    """Maps each MCP tool name to a name that model providers accept, since their rules are stricter.

    The result doesn't depend on the order of the list, so every process chooses the same names.
    """
    plain = {name: re.sub(r"[^A-Za-z0-9_-]", "_", name)[:_LONGEST_NAME] or "_" for name in names}
    uses = Counter(plain.values())

    def distinct(name: str) -> str:
        if plain[name] == name or uses[plain[name]] == 1:
            return plain[name]
        suffix = f"_{zlib.crc32(name.encode()):08x}"
        return plain[name][: _LONGEST_NAME - len(suffix)] + suffix

    return {name: distinct(name) for name in names}


def _as_text(result: types.CallToolResult) -> str:
    parts = [text for text in map(_block_as_text, result.content) if text is not None]
    # If there is text as well, it repeats the structured result.
    if result.structured_content is not None and not any(block.type == "text" for block in result.content):
        parts.append(json.dumps(result.structured_content, ensure_ascii=False))
    return "\n".join(parts)


def _block_as_text(block: types.ContentBlock) -> str | None:
    match block:
        case types.TextContent(text=text) | types.EmbeddedResource(resource=types.TextResourceContents(text=text)):
            return text
        case types.ResourceLink():
            return f"[{block.name}: {block.uri}]"
    return None


def _block_as_file(block: types.ContentBlock) -> Media | None:
    match block:
        case types.ImageContent():
            return _as_media(block.data, block.mime_type, None, Image)
        case types.AudioContent():
            return _as_media(block.data, block.mime_type, None, Audio)
        case types.EmbeddedResource(resource=types.BlobResourceContents() as resource):
            name = unquote(re.split("[?#]", str(resource.uri))[0])
            kind = _MEDIA_OF_FAMILY.get((resource.mime_type or "").partition("/")[0])
            return _as_media(resource.blob, resource.mime_type, name, kind)
    return None


def _as_media(data: str, mime_type: str | None, name: str | None, kind: type[Image | Audio | Video] | None) -> Media:
    content = base64.b64decode(data)
    if kind is None:
        return File(content=content, mime_type=mime_type, filename=name)
    return kind(content=content, format=(mime_type or "").partition("/")[2] or None, filename=name)
