"""What all the pages' responses have in common: templates, headers, and errors in HTML."""

from __future__ import annotations

from collections.abc import Callable, Coroutine
from functools import partial
from http import HTTPStatus
from pathlib import Path
from typing import Annotated, Any
from urllib.parse import quote, urlencode

import jinja2
from fastapi import Depends, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import HTMLResponse, RedirectResponse
from fastapi.routing import APIRoute
from starlette.exceptions import HTTPException

from agent_core.errors import AgentError
from agent_core.support.ids import short_hash
from agent_workers.gateway.origins import require_same_origin
from agent_workers.gateway.problems import explain_error
from agent_workers.ui import formats

PREFIX = "/ui"

_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
    "connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-store",
}

_templates = jinja2.Environment(
    loader=jinja2.FileSystemLoader(Path(__file__).with_name("templates")),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
_templates.filters |= formats.FILTERS


def link(request: Request, path: str = "", **query: object) -> str:
    """A URL for one of the pages. It has no host, and starts with the path at which a proxy serves the gateway."""
    given = urlencode({name: value for name, value in query.items() if value not in (None, "")})
    return f"{request.scope.get('root_path', '')}{PREFIX}{path}{'?' if given else ''}{given}"


def run_link(request: Request, run_id: str, **query: object) -> str:
    return link(request, f"/runs/{quote(run_id, safe='')}", **query)


def session_link(request: Request, session_id: str, **query: object) -> str:
    """With `run`, it leads to that run's place on the page."""
    place = f"#run-{short_hash(str(query['run']))}" if "run" in query else ""
    if session_id in (".", ".."):  # a browser would resolve these in a path, however they are escaped
        return link(request, "/sessions/", id=session_id, **query) + place
    return link(request, f"/sessions/{quote(session_id, safe='')}", **query) + place


def render(request: Request, template: str, status: int = 200, /, **values: Any) -> Response:
    common = {each.__name__: partial(each, request) for each in (link, run_link, session_link)}
    return HTMLResponse(_templates.get_template(template).render(**common, **values), status)


def redirect(location: str) -> Response:
    """Redirects with status 303, so that the browser follows with a GET even after a POST."""
    return RedirectResponse(location, 303)


async def _posted_form(request: Request) -> dict[str, str]:
    """The form's fields, with line breaks as typed: browsers send each one as CRLF."""
    async with request.form(max_files=0) as form:
        return {name: str(value).replace("\r\n", "\n") for name, value in form.items()}


PostedForm = Annotated[dict[str, str], Depends(_posted_form)]
"""Annotates the route parameter that receives the posted form."""


class PageRoute(APIRoute):
    """Refuses requests from other origins, renders errors as pages, and adds the security headers."""

    async def check_visitor(self, request: Request) -> None:
        """Raises if the visitor may not use this route. Its form hasn't been read yet."""

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()

        async def guarded(request: Request) -> Response:
            try:
                require_same_origin(request)
                await self.check_visitor(request)
                response = await handle(request)
            except (HTTPException, RequestValidationError, AgentError, ValueError) as error:
                status, message = explain_error(error)
                response = render(request, "problem.html", status, title=HTTPStatus(status).phrase, message=message)
                response.headers.update(getattr(error, "headers", None) or {})
            for name, value in _HEADERS.items():
                response.headers.setdefault(name, value)
            return response

        return guarded
