"""The application that `agent-workers serve` runs: the gateway's API with the pages added."""

from __future__ import annotations

from fastapi import FastAPI, Request, Response

from agent_workers.gateway.app import create_gateway
from agent_workers.gateway.roles import needs_no_role
from agent_workers.settings import Settings
from agent_workers.ui import (
    bulk_page,
    fork_page,
    inbox,
    overview,
    run_list,
    run_page,
    session_page,
    signin,
    static,
    try_page,
)
from agent_workers.ui.rendering import link, redirect


def create_app(settings: Settings) -> FastAPI:
    app = create_gateway(settings)
    for module in (signin, run_list, bulk_page, fork_page, run_page, session_page, inbox, overview, try_page, static):
        app.include_router(module.router, include_in_schema=False)
    app.add_api_route("/", _to_the_pages, include_in_schema=False)
    return app


@needs_no_role
async def _to_the_pages(request: Request) -> Response:
    return redirect(link(request))
