"""The tools of a Model Context Protocol server, as a toolkit."""

from __future__ import annotations

import asyncio
import copy
import logging
import time
import zlib
from collections import Counter
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, Self, Unpack
from weakref import WeakSet

from agent_core.errors import MCPServerError
from agent_core.models.portable_schema import LONGEST_TOOL_NAME, portable_name
from agent_core.support.extras import needs_extra
from agent_core.tools.digest import digest
from agent_core.tools.function import Function
from agent_core.tools.mcp_connection import Connection, Listing, close_connections, on_mcp_loop
from agent_core.tools.mcp_results import files_of, text_of
from agent_core.tools.mcp_servers import HttpServer, StdioServer
from agent_core.tools.run_functions import check_takes_run, choosing_for
from agent_core.tools.signature import Signature
from agent_core.tools.toolkit import Toolkit, ToolkitOptions

with needs_extra("mcp"):
    from mcp import types

log = logging.getLogger(__name__)

HeadersFunction = Callable[..., Mapping[str, str] | Awaitable[Mapping[str, str]]]

_SECONDS_FOR_A_NEW_LIST = 5
_PAUSE_PER_SECOND_LOST = 10
"""After a new list hasn't come, runs go on with the old one for this many times as long as they waited."""


class MCPToolError(Exception):
    """The server ran the tool, and says that it failed."""


class MCPTools(Toolkit):
    """The tools of an MCP server. Each process connects when a run first needs them.

    Args:
        command: Starts a server on standard streams. It is split into words as a shell would, but no shell runs it.
        url: The address of a Streamable HTTP server, instead.
        env: Variables for the command, which otherwise inherits only a few, such as `PATH` and `HOME`.
        headers: Sent with each request to the url. A function of the run gives each tenant its own connection.
        timeout: Seconds allowed for connecting, and for each call.
        max_retries: Quick retries of a server that is down when its tools are first listed, as a model has.
        name: Names the toolkit in errors.
        options: Those of `Toolkit`, such as `include_tools` and `requires_confirmation_tools`.
    """

    def __init__(
        self,
        command: str | None = None,
        *,
        url: str | None = None,
        env: Mapping[str, str] | None = None,
        headers: Mapping[str, str] | HeadersFunction | None = None,
        timeout: float = 60,
        max_retries: int = 2,
        name: str = "mcp",
        **options: Unpack[ToolkitOptions],
    ) -> None:
        if not timeout > 0:
            raise ValueError("MCPTools' timeout must be above zero.")
        if type(max_retries) is not int or max_retries < 0:
            raise ValueError("MCPTools' max_retries must be a whole number, 0 or more.")
        if (command is None) == (url is None) or (env if command is None else headers) is not None:
            raise ValueError("MCPTools takes either command (with env, if you like) or url (with headers).")
        self._headers_function = headers if callable(headers) else None
        if callable(headers):
            check_takes_run(headers, "MCPTools' headers")
        self._max_retries, self._timeout = max_retries, timeout
        self._tenants_connections: WeakSet[Connection] = WeakSet()
        fixed = {} if callable(headers) else dict(headers or {})
        self._aim_at({"command": command, "env": dict(env or {}), "url": url, "headers": fixed}, choosing_for.get())
        super().__init__(name, **options)

    def _aim_at(self, server: dict[str, Any], tenant: str | None) -> None:
        """Sets the server. `tenant` is given if the toolkit is made for one step, and so must reuse a connection."""
        self._server = server
        if server["url"] is None:
            self._connection = Connection(StdioServer(server["command"], server["env"]), self._timeout)
        else:
            reached = HttpServer(server["url"], server["headers"], is_for_a_run=tenant is not None)
            self._connection = Connection(reached, self._timeout)
        if tenant is not None:
            self._connection = self._connection.shared_as(digest([tenant, server, self._timeout]))
        self._listing: Listing | None = None
        self._offered_as: dict[str, str] = {}
        """The name that models see, by the server's name, of each listed tool that is for models."""
        self._earlier: dict[str, Function | None] = {}
        """What each tool of the earlier lists came to, by the server's name. None if it was left out."""
        self._no_listing_until = 0.0

    @property
    def functions(self) -> dict[str, Function]:
        """The server's tools. A read blocks while the server lists them: the first time, and after a change."""
        if self._headers_function is not None:
            raise RuntimeError(f"Toolkit {self.name!r} has tools only within a run, since its headers are a function.")
        if self._listing is None and (known := self._connection.listing) and self._connection.is_current(known):
            self._take(known)
        if not self._is_listed:
            on_mcp_loop(self._list_again() if self._listing else self._list()).result()
        self.check()
        return super().functions

    @property
    def _is_listed(self) -> bool:
        if self._listing is None:
            return False
        return self._connection.is_current(self._listing) or time.monotonic() < self._no_listing_until

    @property
    def _function_of_run(self) -> HeadersFunction | None:
        return self._headers_function

    def _for_run(self, tenant: str, result: Any) -> Self:
        if not isinstance(result, Mapping):
            kind = type(result).__name__
            raise TypeError(f"The headers function of toolkit {self.name!r} must return a dict, not {kind}.")
        own = copy.copy(self)
        own._headers_function, own._functions, own._offered = None, dict(self._functions), list(self._offered)
        own._aim_at(self._server | {"headers": dict(result)}, tenant)
        self._tenants_connections.add(own._connection)
        return own

    @property
    def _cache_inputs(self) -> dict[str, Any]:
        """Only which server is asked, and as whom. The rest changes as the toolkit is used."""
        return self._server

    def check(self) -> None:
        """Refuses a name that no list has had, but only once there is a list: building an agent doesn't connect."""
        if self._listing:
            super().check()

    def close(self) -> None:
        """Disconnects now instead of at exit, and stops the command. A later call connects again."""
        on_mcp_loop(self._close()).result()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await asyncio.wrap_future(on_mcp_loop(self._close()))

    async def _close(self) -> None:
        await close_connections(lambda each: each is self._connection or each in self._tenants_connections)

    async def _list(self) -> None:
        try:
            listing = await self._connection.list_tools()
        except MCPServerError as error:
            error.max_retries = self._max_retries
            raise
        self._take(listing)

    def _take(self, listing: Listing) -> None:
        if self._listing and self._listing.asked_at > listing.asked_at:  # a later request was answered first
            return
        if self._listing is None or self._listing.tools != listing.tools:
            self._offer(listing.tools)
        self._listing, self._no_listing_until = listing, 0

    async def _list_again(self) -> None:
        """Never fails, and never takes long: a run can go on with the old list, and may not need this server at all."""
        began, task = time.monotonic(), asyncio.wrap_future(on_mcp_loop(self._list()))
        task.add_done_callback(asyncio.Future.exception)  # or asyncio would report a failure that comes after the wait
        await asyncio.wait([task], timeout=_SECONDS_FOR_A_NEW_LIST)
        if problem := task.exception() if task.done() else "Its server is slow to give a new one.":
            if not self._no_listing_until:  # once for each outage
                log.warning("Toolkit %r keeps its last list of tools. %s", self.name, problem)
            self._no_listing_until = (now := time.monotonic()) + _PAUSE_PER_SECOND_LOST * (now - began)

    def _offer(self, tools: list[types.Tool]) -> None:
        """Replaces the server's tools. One that was listed before keeps its options, or stays left out."""
        names = _names_for_models([tool.name for tool in tools])
        ever = _names_for_models(sorted(self._connection.names_listed)) | names  # a filter may name any of them
        self._rename(ever)
        self._earlier |= {theirs: self._functions.get(ours) for theirs, ours in self._offered_as.items()}
        # Other threads read the tools meanwhile, so the new ones are registered on a copy.
        draft, replaced = copy.copy(self), set(self._offered_as.values())
        draft._functions = {name: function for name, function in self._functions.items() if name not in replaced}
        for tool in filter(_is_for_models, tools):
            new = self._function(tool, names[tool.name])
            if tool.name not in self._earlier:
                draft.register(new)
            elif old := self._earlier[tool.name]:
                described: dict[str, Any] = {"description": new.description, "parameters": new.parameters}
                draft._functions[new.name] = replace(old, name=new.name, **described)
        self._offered += [name for name in ever.values() if name not in self._offered]
        self._offered_as = {tool.name: names[tool.name] for tool in filter(_is_for_models, tools)}
        self._functions = draft._functions

    def _rename(self, names: dict[str, str]) -> None:
        """Translates the names in `include_tools` and the like from the server's names to those that models see."""

        def renamed(given: Sequence[str]) -> list[str]:
            return [names.get(name, name) for name in given]

        self.include_tools = self.include_tools and renamed(self.include_tools)
        self.exclude_tools = renamed(self.exclude_tools)
        self._flagged = {option: renamed(given) for option, given in self._flagged.items()}

    async def _call(self, name: str, arguments: dict[str, Any]) -> types.CallToolResult:
        """Returns only once the tools are up to date, so that the next request to the model has those it brought."""
        result, connection = await self._connection.call_tool(name, arguments), self._connection
        if connection.may_announce_late or not (self._listing and connection.is_current(self._listing)):
            await self._list_again()
        return result

    def _function(self, tool: types.Tool, name: str) -> Function:
        async def call(**arguments: Any) -> str | list[Any]:
            hide_secrets = self._connection.server.hide_secrets
            try:
                result = await asyncio.wrap_future(on_mcp_loop(self._call(tool.name, arguments)))
            except Exception as error:
                if hide_secrets(str(error)) == str(error):
                    raise
                raise MCPToolError(hide_secrets(str(error))) from None
            if result.is_error:
                raise MCPToolError(hide_secrets(text_of(result)))
            text, files = text_of(result), files_of(result)
            return [text, *files] if files else text

        # An empty schema would count as none, and the signature's would be used.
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


def _is_for_models(tool: types.Tool) -> bool:
    """False for a tool that only the user interface of an MCP App may call."""
    match tool.meta:
        case {"ui": {"visibility": list(audiences)}}:
            return "model" in audiences
        case {"openai/visibility": "private"}:
            return False
    return True


def _names_for_models(names: list[str]) -> dict[str, str]:
    """Maps each MCP tool name to a name that model providers accept, since their rules are stricter.

    The result doesn't depend on the order of the list, so every process chooses the same names.
    """
    plain = {name: portable_name(name) or "_" for name in names}
    uses = Counter(plain.values())

    def distinct(name: str) -> str:
        if plain[name] == name or uses[plain[name]] == 1:
            return plain[name]
        suffix = f"_{zlib.crc32(name.encode()):08x}"
        return plain[name][: LONGEST_TOOL_NAME - len(suffix)] + suffix

    return {name: distinct(name) for name in names}
