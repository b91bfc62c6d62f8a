"""`client` is each kind of client in turn. The async ones are wrapped, so that one test serves for all four."""

import asyncio
import functools
import inspect
from unittest.mock import patch

import pytest

from agent_workers import AsyncClient, AsyncRunHandle, Client
from agent_workers.client.remote_agent import RemoteAgent
from agent_workers.ledger.database import Ledger
from tests.support.gateway import closed_port, stack, tenant  # noqa: F401

TWINS = {"run": "arun", "continue_run": "acontinue_run", "print_response": "aprint_response"}


class Awaited:
    """Awaits whatever its target's methods give."""

    def __init__(self, target, runner):
        self.target, self._runner = target, runner

    def __getattr__(self, name):
        found = getattr(self.target, TWINS.get(name, name))
        if not callable(found):
            return found
        return lambda *args, **options: self._wrap(found(*map(unwrap, args), **options))

    def _wrap(self, value):
        if inspect.iscoroutine(value):
            value = self._runner.run(value)
        if inspect.isasyncgen(value):
            return self._iterate(value)
        if isinstance(value, list):
            return [self._wrap(item) for item in value]
        return Awaited(value, self._runner) if isinstance(value, AsyncRunHandle | RemoteAgent) else value

    def _iterate(self, items):
        run, end = self._runner.get_loop().run_until_complete, object()
        try:
            while (item := run(anext(items, end))) is not end:
                yield self._wrap(item)
        finally:
            run(items.aclose())


def unwrap(value):
    if isinstance(value, list):
        return [unwrap(item) for item in value]
    return value.target if isinstance(value, Awaited) else value


@pytest.fixture(params=["sync", "async"])
def connect(request):
    """Makes a `Client`, or an `AsyncClient` that is used like one."""
    made = []
    with asyncio.Runner() as runner:

        def make(**options):
            made.append(Client(**options) if request.param == "sync" else Awaited(AsyncClient(**options), runner))
            return made[-1]

        yield make
        for client in made:
            client.close()


@pytest.fixture(params=["direct", "through_gateway"])
def address(request, tenant):  # noqa: F811
    return getattr(tenant, request.param)


@pytest.fixture(scope="module")
def shared_ledger():
    """Stands in for `Ledger`, since a new one would compile every statement again."""
    return functools.cache(Ledger)


@pytest.fixture
def client(connect, address, shared_ledger):
    with patch("agent_workers.client.shared.Ledger", shared_ledger):
        return connect(**address)
