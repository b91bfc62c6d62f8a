"""The private parts of redis-py that `transport/link.py`, `transport/pool.py` and `redis_url.py` rely on.

A failure here means that a release has changed one. Adapt the function that the test names, and run tests/transport
before you raise the cap in pyproject.toml.
"""

from contextlib import closing

import pytest
import redis
from redis.connection import URL_QUERY_ARGUMENT_PARSERS
from redis.sentinel import Sentinel

from agent_workers.redis_url import parse_redis_url
from agent_workers.transport.link import Link, connections_of, cut
from agent_workers.transport.pool import RedisPool
from tests.support.introspection import parameters


@pytest.fixture
def link(redis_url):
    return Link(parse_redis_url(redis_url))


@pytest.mark.parametrize(
    "use",
    [
        lambda link: link.new_connection().connect(),
        lambda link: link.new_connection().send_command("PING"),
        lambda link: redis.ConnectionPool(**link.pool_arguments).get_connection(),
        lambda link: RedisPool(link).redis.ping(),
        lambda link: RedisPool(link).redis.pubsub().subscribe("channel"),
    ],
    ids=["connect", "send_command", "a pool", "a client", "pubsub"],
)
def test_every_way_to_connect_goes_through_the_link(link, monkeypatch, use):
    """For `_Connection.connect_check_health`."""
    assert parameters(redis.Connection.connect_check_health) == "check_health, retry_socket_connect"
    connected, connect = [], link.connect
    monkeypatch.setattr(link, "connect", lambda connection: (connect(connection), connected.append(connection)))
    use(link)
    assert len(connected) == 1
    connected[0].disconnect()


def test_a_connection_that_is_cut_fails_as_if_the_server_had_closed_it(link):
    """For `cut`."""
    connection = link.new_connection()
    assert not cut(connection)
    connection.send_command("BLPOP", "nothing", 0)
    assert cut(connection)
    with pytest.raises(redis.ConnectionError):
        connection.read_response()


def test_the_handshake_gives_the_servers_role(link):
    """For `_Connection.open`."""
    connection = link.new_connection()
    connection.connect()
    assert connection.handshake_metadata[b"role"] == b"master"
    connection.disconnect()


def test_a_read_that_times_out_closes_its_connection_unless_it_is_a_poll(redis_url):
    """For `_Connection._note_timeout`."""
    connection = redis.ConnectionPool.from_url(redis_url).get_connection()
    connection.send_command("BLPOP", "nothing", 0)
    for is_poll in (True, False):
        with pytest.raises(redis.TimeoutError):
            connection.read_response(timeout=0.01, disconnect_on_error=not is_poll)
        assert connection.is_connected == is_poll


def test_a_pools_idle_and_busy_connections_are_listed(redis_url):
    """For `connections_of`."""
    with closing(redis.ConnectionPool.from_url(redis_url)) as pool:
        idle, busy = pool.get_connection(), pool.get_connection()
        pool.release(idle)
        assert set(connections_of(pool)) == {idle, busy}


def test_a_pools_connections_to_its_sentinels_are_listed(redis_server):
    """For `connections_of`. Any Redis will do as the sentinel, since nothing asks it for a master."""
    manager = Sentinel([("127.0.0.1", redis_server.port)])
    with closing(manager.sentinels[0].connection_pool) as sentinel_pool:
        connection = sentinel_pool.get_connection()
        assert list(connections_of(manager.master_for("main").connection_pool)) == [connection]


def test_commands_can_be_sent_together_without_a_pipeline(link):
    """For `RedisPool.send`."""
    with closing(RedisPool(link)) as pool:
        pool.send([("SET", "a", 1), ("INCR", "a")])
        assert pool.redis.get("a") == b"2"


def test_the_parsers_of_a_urls_options_take_text():
    """For `redis_url._OPTIONS`."""
    assert URL_QUERY_ARGUMENT_PARSERS["db"]("3") == 3
    assert all(map(callable, URL_QUERY_ARGUMENT_PARSERS.values()))
