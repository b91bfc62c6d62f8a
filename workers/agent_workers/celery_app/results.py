"""The result backend of a worker's Celery app, which may be of any kind."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from celery import Celery, states
from celery.app.task import Context
from celery.backends.base import DisabledBackend
from celery.backends.redis import RedisBackend, SentinelBackend
from celery.backends.rpc import RPCBackend

from agent_workers.ledger.directory import ResultStore
from agent_workers.ledger.leftovers import Task
from agent_workers.redis_url import Host, RedisUrl
from agent_workers.transport.celery_formats import CHORD_PARTS_SUFFIX, chord_part
from agent_workers.transport.results import Results, deleted

_KEEP_NOTHING = (DisabledBackend, RPCBackend)
"""Backends that store no results. The RPC backend sends each one to its caller as a message."""


def describe(app: Celery, broker: RedisUrl) -> ResultStore:
    """Describes for clients how to reach the app's results. The description holds no address or secret."""
    backend = app.backend
    if isinstance(backend, _KEEP_NOTHING):
        return ResultStore(reach="nowhere")
    expires = backend.prepare_expires(None, int) or 0
    if not (isinstance(backend, RedisBackend) and backend.serializer == "json" and _shares_server(broker, backend)):
        return ResultStore(reach="workers", expires=expires)
    prefixes = {"task_prefix": backend.task_keyprefix.decode(), "group_prefix": backend.group_keyprefix.decode()}
    server = backend.connparams["hosts"][0] if isinstance(backend, SentinelBackend) else backend.connparams
    return ResultStore(db=server["db"], expires=expires, **prefixes)


def _shares_server(broker: RedisUrl, backend: Any) -> bool:
    """Whether the backend uses the same Redis server as the broker."""
    servers = [backend.connparams]
    if isinstance(backend, SentinelBackend):
        if backend.app.conf.result_backend_transport_options.get("master_name") != broker.master_name:
            return False
        servers = backend.connparams["hosts"]
    return any(Host(server.get("host"), int(server.get("port") or 0)) in broker.hosts for server in servers)


class BackendResults(Results):
    def __init__(self, app: Celery) -> None:
        self._backend = app.backend

    def erase(self, tasks: Mapping[str, Task]) -> None:
        if not isinstance(self._backend, _KEEP_NOTHING):
            super().erase(tasks)

    def forget(self, task_id: str) -> None:
        with suppress(NotImplementedError):
            self._backend.forget(task_id)

    def _read(self, task_id: str) -> dict[str, Any] | None:
        stored: dict[str, Any] = self._backend.get_task_meta(task_id, cache=False)
        return None if stored["status"] == states.PENDING else stored

    def _fail(self, task_id: str, group: str | None = None) -> None:
        self.forget(task_id)
        self._backend.store_result(task_id, deleted(), states.FAILURE, request=Context(id=task_id, group=group))

    def _parts(self, group: str) -> tuple[Any, bytes] | None:
        backend = self._backend
        if not isinstance(backend, RedisBackend):
            return None
        return backend.client, backend.get_key_for_group(group, CHORD_PARTS_SUFFIX)

    def _decode(self, text: bytes) -> Any:
        return self._backend.decode(text)

    def _encode_part(self, task_id: str, state: str, value: Any) -> str | bytes:
        result = self._backend.encode_result(value, state)
        encoded: str | bytes = self._backend.encode(chord_part(task_id, state, result))
        return encoded
