"""Flower, with the defaults and safeguards that a fleet of agents needs. All of Flower's own options still work.

Flower has no hooks or plugins, so this module subclasses its application and replaces some of its globals.
`tests/libraries/test_flower.py` fails when a release changes one of those.
"""

from __future__ import annotations

import asyncio
import os
import runpy
from typing import Any
from urllib.parse import urlsplit

import flower.command
import flower.views
from celery import Celery
from tornado.httputil import HTTPServerRequest
from tornado.web import ErrorHandler, RedirectHandler

from agent_core.support.terminal import printable
from agent_core.values.failure import describe
from agent_workers.addresses import is_loopback
from agent_workers.celery_app.flower_links import LinkedFlower
from agent_workers.celery_app.requests import SUBMIT_TASK
from agent_workers.celery_app.subclasses import link_of
from agent_workers.transport.broker import Broker

DEFAULTS = {
    "address": "127.0.0.1",
    "tasks_columns": "name,state,kwargs,received,runtime,worker,uuid",  # kwargs holds the run id
    "logging": "warning",
    "purge_offline_workers": 600,  # a worker's name holds its process id, so a stopped one never comes back
}
"""These replace Flower's own defaults. Its flags, environment variables and file still override them."""


def run(app: Celery, options: dict[str, object]) -> None:
    """Runs our Flower until it is stopped. `options` are its command-line options, and None leaves one unset."""
    patch_command()
    app.start(["--quiet", "flower", *(f"--{name}={value}" for name, value in options.items() if value is not None)])


def patch_command() -> None:
    """Makes Celery's `flower` command start `AgentFlower` in this process."""
    for name, value in DEFAULTS.items():
        setattr(flower.command.options, name, value)
    flower.command.Flower, flower.command.parse_config_file = AgentFlower, _read_settings


def _read_settings(path: str, final: bool) -> None:
    """Reads Flower's file of settings. Unlike Tornado's reader, it accepts a BOM, and reports a mistake in one line."""
    options = flower.command.options
    try:
        for name, value in runpy.run_path(path).items():
            if name in options and isinstance(value, str):
                options.parse_command_line(["flower", f"--{name}={value}"], final=final)
            elif name in options:
                setattr(options, name, value)
    except FileNotFoundError:  # Flower ignores this unless the user named the file
        raise
    except Exception as error:
        raise SystemExit(f"Error: {printable(f'{path} is wrong: {describe(error)}')}") from None


class AgentFlower(LinkedFlower):
    def __init__(self, options: Any, capp: Celery, **settings: Any) -> None:
        self.has_password = bool(options.basic_auth or options.auth)
        if not all(pair.partition(":")[2] for pair in options.basic_auth or ()):
            raise SystemExit("Error: FLOWER_BASIC_AUTH must look like user:password.")
        if not (self.has_password or options.unix_socket or is_loopback(options.address)):
            where = options.address or "every address"
            raise SystemExit(f"Error: Flower on {where} needs a password. Set FLOWER_BASIC_AUTH=user:password.")
        if not self.has_password:  # Flower's buttons need its API, and `find_handler` refuses remote callers
            os.environ.setdefault("FLOWER_UNAUTHENTICATED_API", "true")
        capp.conf.result_backend = capp.backend_cls = None  # or Flower's API would reveal runs' responses
        broker = Broker(link_of(capp), events_ttl=0)
        self.broker_uri = self.broker_uri_with_password = broker.address
        flower.views.Broker = lambda *_, **__: _QueueLengths(broker)
        super().__init__(options=options, capp=capp, **settings)
        if self.prefix:  # so that every address which we print leads to Flower
            home = {"url": f"{self.prefix}/", "permanent": False}
            self.add_handlers(".*", [(path, RedirectHandler, home) for path in ("/", self.prefix)])
        self._record, self.events.on_event = self.events.on_event, self._on_event

    def start_http_server(self) -> int | None:
        """Starts Flower's server and prints its address. A port that is taken is reported in one line."""
        try:
            port: int | None = super().start_http_server()
        except OSError as error:
            where = self.options.unix_socket or f"{self.options.address}:{self.options.port}"
            raise SystemExit(f"Error: Flower can't listen on {where}: {error.strerror}.") from None
        host = f"[{self.options.address}]" if ":" in self.options.address else self.options.address
        where = (
            self.options.unix_socket
            or f"http{'s' if self.ssl_options else ''}://{host or '0.0.0.0'}:{port}{self.prefix}"
        )
        print(f"Flower is ready at {where}", flush=True)
        return port

    def find_handler(self, request: HTTPServerRequest, **options: Any) -> Any:
        """Overrides Tornado's router, which sees every request. Without a password, only local requests get through."""
        if not (self.has_password or _is_local(request)):
            return self.get_handler_delegate(request, ErrorHandler, {"status_code": 403})
        return super().find_handler(request, **options)

    def _on_event(self, event: dict[str, Any]) -> None:
        """Hides a submit's arguments, which a producer with `task_send_sent_event` puts in its own event."""
        if event.get("name") == SUBMIT_TASK and event["type"] == "task-sent":
            event = {name: value for name, value in event.items() if name not in ("name", "args", "kwargs")}
        self._record(event)


class _QueueLengths:
    """Replaces the Redis client of Flower's Broker page.

    Flower's own client would parse the URL differently from ours, and would ask only the first sentinel.
    """

    def __init__(self, broker: Broker) -> None:
        self._broker = broker

    async def queues(self, names: list[str]) -> list[dict[str, Any]]:
        return [{"name": name, "messages": await asyncio.to_thread(self._broker.queue_length, name)} for name in names]


def _is_local(request: HTTPServerRequest) -> bool:
    """False for any request that a web page of another origin could send, even by pointing its own name at loopback."""
    origin = request.headers.get("Origin")
    return is_loopback(request.host_name.strip("[]")) and (origin is None or urlsplit(origin).netloc == request.host)
