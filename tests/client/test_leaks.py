"""A client that is closed or dropped leaves nothing behind. Proxies count its connections."""

import gc
import multiprocessing
import threading
import weakref
from contextlib import ExitStack

import pytest

from agent_workers import Client
from agent_workers.transport.streams import hub
from tests.support.gateway import gates
from tests.support.proxy import Proxy
from tests.support.waiting import wait_until


@pytest.fixture(autouse=True)
def short_reads(monkeypatch):
    """A hub's thread and connection end only when its last blocking read does."""
    monkeypatch.setattr(hub, "_BLOCK_SECONDS", 0.1)


@pytest.fixture
def proxies(address):
    with ExitStack() as stack:
        yield {name: stack.enter_context(Proxy(url)) for name, url in address.items() if name.endswith("url")}


@pytest.fixture
def new_client(address, proxies):
    return lambda: Client(**address | {name: proxy.url for name, proxy in proxies.items()})


def hubs():
    return {thread for thread in threading.enumerate() if thread.name == "agent-workers-hub"}


def is_disconnected(proxies):
    gc.collect()
    return not any(proxy.connections for proxy in proxies.values())


@pytest.mark.filterwarnings("error::pytest.PytestUnraisableExceptionWarning", "error::ResourceWarning")
@pytest.mark.parametrize("closed", [True, False])
def test_no_connection_thread_or_engine_is_left(new_client, proxies, closed):
    client, earlier_hubs = new_client(), hubs()
    run = client.submit("story", "Tell")
    assert run.result(30).content and client.get_session(run.session_id)
    assert all(proxy.connections for proxy in proxies.values())
    backend = client._backend
    remains = weakref.ref(backend.ledger.engine if "database_url" in proxies else backend._gateway._pool())
    if closed:
        client.close()
        wait_until(lambda: is_disconnected(proxies))
    del client, run, backend
    wait_until(lambda: is_disconnected(proxies) and remains() is None and hubs() <= earlier_hubs)


def test_a_dropped_client_needs_no_garbage_collection_to_disconnect(new_client, proxies, request):
    gc.disable()
    request.addfinalizer(gc.enable)
    assert new_client().submit("story", "Tell").result(30).content
    wait_until(lambda: not any(proxy.connections for proxy in proxies.values()))


def test_a_handle_outlives_its_client(new_client, proxies):
    run = new_client().submit("held", "Hi")
    gc.collect()
    gates[run.run_id].set()
    assert run.result(30).content.endswith("After.")
    del run
    wait_until(lambda: is_disconnected(proxies))


def test_a_forked_child_that_drops_a_client_leaves_its_parents_connections_alone(postgres_url, redis_url):
    clients = [Client(database_url=postgres_url, redis_url=redis_url)]
    backend_pid = clients[0]._backend.ledger.fetch("SELECT pg_backend_pid()", {})
    child = multiprocessing.get_context("fork").Process(target=lambda: (clients.pop().list(), gc.collect()))
    child.start()
    child.join()
    assert (child.exitcode, clients[0]._backend.ledger.fetch("SELECT pg_backend_pid()", {})) == (0, backend_pid)
