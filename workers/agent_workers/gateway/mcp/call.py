"""What the MCP server does for one request: it lists the tools, or starts or finds a run and waits for it."""

from __future__ import annotations

import asyncio
import logging
from typing import Any, TypeVar

from fastapi import Request
from mcp import MCPError, types
from mcp.server import ServerRequestContext

from agent_core.values.shape import Shape, explaining
from agent_workers.client.direct import DirectBackend
from agent_workers.client.request import RunRequest, quoted
from agent_workers.gateway.mcp import progress, results, tools
from agent_workers.gateway.problems import explain_error, json_rpc_error
from agent_workers.gateway.quota import submit_within_quota
from agent_workers.ledger.rows import ACTIVE
from agent_workers.views import RunInfo, RunResult

log = logging.getLogger(__name__)

S = TypeVar("S", bound=Shape)


class Call:
    def __init__(self, request: Request, backend: DirectBackend) -> None:
        self._request, self._backend = request, backend
        self._request_id: types.RequestId | None = None
        self.run_id: str | None = None
        """Set once the call has its run. From then on, every error names it."""
        self.notifications: asyncio.Queue[dict[str, Any]] = asyncio.Queue()

    async def list_tools(self, _: ServerRequestContext[Any], __: object) -> types.ListToolsResult:
        try:
            agents = await asyncio.to_thread(self._backend.agents)
        except Exception as error:
            raise MCPError(types.INTERNAL_ERROR, _explained(error)) from None
        return types.ListToolsResult(tools=tools.listed(agents.values()))

    async def call_tool(
        self, context: ServerRequestContext[Any], params: types.CallToolRequestParams
    ) -> types.CallToolResult:
        """A failure is a result and not an error of the protocol, so that the calling model gets to read it."""
        try:
            run = await asyncio.to_thread(self._run_for, params.name, params.arguments or {})
            self.run_id, self._request_id = run.run_id, context.request_id
            result = await self._wait(run, (context.meta or {}).get("progress_token"))
            return await asyncio.to_thread(results.of, result, self._request, context.protocol_version)
        except MCPError:
            raise
        except Exception as error:
            words = types.TextContent(text=self._with_run(_explained(error)))
            return types.CallToolResult(content=[words], is_error=True)

    def cut_short(self, cause: str) -> dict[str, Any]:
        """The response to a call that can't give its run's result."""
        return json_rpc_error(self._request_id, self._with_run(cause))

    def _with_run(self, cause: str) -> str:
        return f"{cause} {results.how_to_get(self.run_id)}" if self.run_id else cause

    def _run_for(self, tool: str, arguments: dict[str, Any]) -> RunInfo:
        if tool == results.GET_RESULT:
            return self._backend.info(_read(tools.ResultArguments, arguments).run_id)
        if not (agent := tools.by_tool_name(self._backend.agents().values()).get(tool)):
            raise MCPError(types.INVALID_PARAMS, f"There is no tool {quoted(tool)}.")
        self._request.state.caller.require("admin", "Starting a run")
        given = _read(tools.arguments_of(agent), arguments)
        request = RunRequest.of(given.message, {"session_id": given.session_id or None})
        return submit_within_quota(self._backend, agent.name, [request])[0]

    async def _wait(self, run: RunInfo, token: types.ProgressToken | None) -> RunResult:
        seconds = self._backend.settings.mcp_wait_seconds
        takes_stream = "text/event-stream" in self._request.headers.get("accept", "")
        if token is None or not takes_stream or run.status not in ACTIVE:
            return await self._backend.await_(run.run_id, seconds)
        await progress.report(self._backend, run.run_id, token, seconds, self.notifications)
        return await self._backend.await_(run.run_id, 0)


def _read(shape: type[S], arguments: dict[str, Any]) -> S:
    with explaining("The arguments are wrong. "):
        return shape.from_dict(arguments)


def _explained(error: Exception) -> str:
    status, words = explain_error(error)
    if status == 500:
        log.error("An MCP request failed.", exc_info=error)
    return words
