"""Errors as responses: problem+json, except on the routes of others' protocols.

OpenAI's and MCP's clients expect their own shapes. The AI SDK makes the body its error's message, so it gets text.
"""

from __future__ import annotations

import re
from http import HTTPStatus
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse, PlainTextResponse
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from agent_core.errors import AgentError, Conflict, LimitExceeded, UnknownRun
from agent_core.values.limits import too_deep
from agent_core.values.shape import Shape, clean
from agent_workers.client.wire import Problem
from agent_workers.errors import TooManyRuns, Unauthorized, Unavailable, UnknownAgent
from agent_workers.gateway.paths import own_path

_MEDIA_TYPE = "application/problem+json"
_OPENAI_PATHS = ("/v1/chat/", "/v1/models")
_AI_SDK_PATH = re.compile(r"/v1/agents/[^/]+/ai-sdk(/|$)")
_STATUSES: dict[type[Exception], int] = {
    Unauthorized: 401,
    UnknownRun: 404,
    UnknownAgent: 404,
    Conflict: 409,
    LimitExceeded: 413,
    TooManyRuns: 429,
    Unavailable: 503,
    ValueError: 422,
}
_HEADERS = {401: {"WWW-Authenticate": "Bearer"}, 429: {"Retry-After": "5"}, 503: {"Retry-After": "1"}}
_CODES = {403: Unauthorized.code, 413: LimitExceeded.code, 422: "invalid_request"}
_MOST_ERRORS_SHOWN = 5


class OpenAIFault(Shape):
    message: str
    type: str
    code: str


class OpenAIError(Shape):
    error: OpenAIFault

    @classmethod
    def of(cls, status: int, code: str, message: str) -> OpenAIError:
        kind = "invalid_request_error" if status < 500 else "server_error"
        return cls(error=OpenAIFault(message=message, type=kind, code=code))


def json_rpc_error(request_id: str | int | None, message: str) -> dict[str, Any]:
    """An error as MCP's clients read it. The code is JSON-RPC's for an error on the server's side."""
    return {"jsonrpc": "2.0", "id": request_id, "error": {"code": -32603, "message": message}}


def error_responses(shape: type[Shape] | None) -> dict[int | str, dict[str, Any]]:
    """The `responses` of a router whose errors have this shape, or are plain text, for the OpenAPI document."""
    body = {"model": shape} if shape else {"content": {"text/plain": {"schema": {"type": "string"}}}}
    return {
        "4XX": {**body, "description": "The request was refused."},
        "5XX": {**body, "description": "A server is down, or the request failed."},
    }


def with_problem_type(document: dict[str, Any]) -> dict[str, Any]:
    """Corrects the media type of `Problem` in the OpenAPI document. FastAPI lists it as plain JSON."""
    for operation in (operation for path in document["paths"].values() for operation in path.values()):
        for content in (response.get("content", {}) for response in operation["responses"].values()):
            if content.get("application/json", {}).get("schema") == {"$ref": "#/components/schemas/Problem"}:
                content[_MEDIA_TYPE] = content.pop("application/json")
    return document


def handle_errors(app: FastAPI) -> None:
    for kind in (*_STATUSES, HTTPException, RequestValidationError, ClientDisconnect, RecursionError, Exception):
        app.add_exception_handler(kind, respond)


async def respond(request: Request, error: Exception) -> Response:
    status, detail = explain_error(error)
    code = error.code if isinstance(error, AgentError) else _CODES.get(status, HTTPStatus(status).name.lower())
    if status == 404 and "route" not in request.scope:
        code, detail = "no_such_route", "There is no such route. /openapi.json lists them."
    detail, headers = clean(detail), _HEADERS.get(status, error.headers if isinstance(error, HTTPException) else None)
    path = own_path(request.scope)
    if path in ("/mcp", "/mcp/"):
        return JSONResponse(json_rpc_error(None, detail), status, headers)
    if _AI_SDK_PATH.match(path):
        return PlainTextResponse(detail, status, {**(headers or {}), "X-Content-Type-Options": "nosniff"})
    if path.startswith(_OPENAI_PATHS):
        return JSONResponse(OpenAIError.of(status, code, detail).to_dict(), 400 if status == 422 else status, headers)
    problem = Problem(title=HTTPStatus(status).phrase, status=status, detail=detail, code=code)
    return JSONResponse(problem.to_dict(), status, headers, _MEDIA_TYPE)


def explain_error(error: Exception) -> tuple[int, str]:
    """The HTTP status for an error, and a message that is safe to show the caller."""
    if isinstance(error, RecursionError) or isinstance(error.__cause__, RecursionError):
        return 413, str(too_deep("the request"))
    if isinstance(error, HTTPException):
        return error.status_code, error.detail
    if isinstance(error, ClientDisconnect):
        return 400, "The caller has gone."
    if isinstance(error, RequestValidationError):
        faults = error.errors()[:_MOST_ERRORS_SHOWN]
        return 422, "; ".join(f"{'.'.join(map(str, each['loc'][1:] or each['loc']))}: {each['msg']}" for each in faults)
    if isinstance(error, Unavailable) and error.__cause__:  # its message would reveal the database's address
        return 503, "The gateway can't reach its database just now."
    status = next((status for kind, status in _STATUSES.items() if isinstance(error, kind)), None)
    return (status, str(error)) if status else (500, "The gateway failed. Its log says why.")
