"""Reads from a user's Celery app how to connect to its Redis, so that we connect the same way."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from celery import Celery
from kombu.utils.imports import symbol_by_name
from kombu.utils.url import url_to_parts

from agent_workers.errors import SetupError
from agent_workers.redis_url import DEFAULT_PORTS, NO_CLUSTER, Host, RedisUrl

_SHARED_OPTIONS = (
    "socket_timeout",
    "socket_connect_timeout",
    "socket_keepalive",
    "socket_keepalive_options",
    "client_name",
)


def require_redis(broker: str | list[str] | None) -> None:
    for url in broker.split(";") if isinstance(broker, str) else broker or [""]:
        scheme, separator, _ = url.partition("://")
        if separator and "cluster" in scheme:
            raise SetupError(f"install() was given a Celery app whose broker is a cluster. {NO_CLUSTER}")
        if scheme not in DEFAULT_PORTS:
            raise SetupError(
                "install() needs a Celery app whose broker is one Redis, at a redis://, rediss:// or sentinel:// URL."
            )


def url_of(app: Celery) -> RedisUrl:
    """Describes the app's broker without connecting.

    It asks kombu, which merges the app's URL with its other settings.
    """
    require_redis(app.conf.broker_read_url)
    require_redis(app.conf.broker_write_url)
    with app.connection_for_write() as broker:
        first = url_to_parts(broker.alt[0] if broker.alt else app.conf.broker_write_url)
        port, given = DEFAULT_PORTS[first.scheme], broker.transport_options
        others = [Host(url.hostname or "127.0.0.1", url.port or port) for url in map(url_to_parts, broker.alt[1:])]
        tls = _tls_options(app, broker, first)
        options = {name: given[name] for name in _SHARED_OPTIONS if given.get(name) is not None}
        if first.scheme == "sentinel" and not given.get("master_name"):
            raise SetupError("install() needs the master's name in the app's broker_transport_options['master_name'].")
        return RedisUrl(
            hosts=[Host(broker.hostname or "127.0.0.1", int(broker.port or port)), *others],
            tls=tls is not None,
            options={"db": _db(broker), **_login(broker), **options, **(tls or {})},
            master_name=given["master_name"] if first.scheme == "sentinel" else None,
            sentinel_options=dict(given.get("sentinel_kwargs") or {}),
            min_other_sentinels=given.get("min_other_sentinels", 0),
        )


def _db(broker: Any) -> int:
    if not (db := str(broker.virtual_host).strip("/") or "0").isdecimal():
        raise SetupError("install() needs a Celery app whose broker's database is a number, as in redis://host:6379/0.")
    return int(db)


def _login(broker: Any) -> dict[str, Any]:
    if provider := broker.credential_provider:
        return {"credential_provider": symbol_by_name(provider)() if isinstance(provider, str) else provider}
    return {"username": broker.userid, "password": broker.password}


def _tls_options(app: Celery, broker: Any, url: Any) -> dict[str, Any] | None:
    """The TLS options, or None for a connection without TLS.

    Given a bare `rediss://`, kombu checks no certificate. We do check it, unless the app says not to.
    """
    chosen = app.conf.broker_use_ssl or any(option.startswith("ssl_") for option in url.query)
    if not (chosen and isinstance(broker.ssl, Mapping)):
        return {} if url.scheme == "rediss" else None
    return dict(broker.ssl)
