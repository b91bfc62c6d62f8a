"""What a Redis URL means. Our own client and Celery are both configured from the result, so they can't disagree.

No message here quotes a URL or a value from it, since any part of a mistyped one may be a password.
"""

from __future__ import annotations

import math
import re
import ssl
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pkgutil import resolve_name
from typing import Any, NamedTuple
from urllib.parse import parse_qsl, unquote, urlsplit

from redis.connection import URL_QUERY_ARGUMENT_PARSERS

from agent_workers.errors import SetupError

DEFAULT_PORTS = {"redis": 6379, "rediss": 6379, "sentinel": 26379}
NO_CLUSTER = "Redis Cluster isn't supported, since Celery can't use it. Use one Redis server, or Sentinel."

_ENCODE = "Percent-encode any of / ? # [ ] ; & @ in a password, as in %2F."
_HOST_AND_PORT = re.compile(r"(\[[^\]]+\]|[\w.-]+):\d+([/?].*)?")


class Host(NamedTuple):
    name: str
    port: int

    def __str__(self) -> str:
        return f"[{self.name}]:{self.port}" if ":" in self.name else f"{self.name}:{self.port}"


@dataclass(frozen=True, kw_only=True, repr=False)
class RedisUrl:
    hosts: list[Host]
    """The sentinels, if there is a `master_name`. Otherwise, alternative addresses of one Redis."""
    tls: bool = False
    options: dict[str, Any] = field(default_factory=dict)
    """Arguments of a redis-py connection: `db`, `password`, `socket_timeout`, `ssl_ca_certs` and so on."""
    pool_options: dict[str, Any] = field(default_factory=dict)
    """Arguments of redis-py's blocking pool."""
    master_name: str | None = None
    sentinel_options: dict[str, Any] = field(default_factory=dict)
    """Arguments of the redis-py client that asks a sentinel."""
    min_other_sentinels: int = 0

    @property
    def db(self) -> int:
        return int(self.options.get("db", 0))

    def __str__(self) -> str:
        """The URL without its secrets."""
        hosts = ";".join(map(str, self.hosts))
        if self.master_name:
            return f"sentinel://{hosts}/{self.db}?master_name={self.master_name}"
        return f"{'rediss' if self.tls else 'redis'}://{hosts}/{self.db}"


def parse_redis_url(text: str, name: str = "The Redis URL") -> RedisUrl:
    """Raises `SetupError` for a wrong URL. `name` is what the error calls the URL."""
    try:
        return _parse(text)
    except _Mistake as mistake:
        raise SetupError(f"{name} {mistake}") from None


class _Mistake(Exception):
    """Its message is the rest of a sentence that starts with the URL's name."""


def _parse(text: str) -> RedisUrl:
    scheme, separator, _ = text.lower().partition("://")
    if separator and "cluster" in scheme:
        raise _Mistake(f"names a cluster. {NO_CLUSTER}")
    if not separator or scheme not in DEFAULT_PORTS:
        raise _Mistake("must start with redis://, rediss:// or sentinel://.")
    hosts: list[Host] = []
    options: dict[str, Any] = {}
    for part in filter(None, map(str.strip, text.split(";"))):
        host, its_options = _read_part(scheme, part)
        hosts.append(host)
        for option, value in its_options.items():
            if options.setdefault(option, value) != value:
                raise _Mistake("gives its hosts different passwords, databases or options. They lead to one Redis.")
    return _assemble(scheme, hosts, _convert(options))


def _read_part(scheme: str, part: str) -> tuple[Host, dict[str, Any]]:
    if not part.lower().startswith(f"{scheme}://"):
        if not _HOST_AND_PORT.fullmatch(part):
            raise _Mistake(f"has a ; that isn't followed by {scheme}:// or by HOST:PORT. {_ENCODE}")
        part = f"{scheme}://{part}"
    if re.search(r"://.*[/?#[\]].*@|#", part):  # a piece of the password would pass for the host, and reach the logs
        raise _Mistake(f"has a reserved character in its password. {_ENCODE}")
    try:
        url = urlsplit(part)
        host = Host(unquote(url.hostname or "localhost"), url.port or DEFAULT_PORTS[scheme])
        query = dict(parse_qsl(url.query))
    except ValueError:
        raise _Mistake(f"can't be read. It looks like {scheme}://host:{DEFAULT_PORTS[scheme]}/0.") from None
    given = {"username": url.username, "password": url.password, "db": url.path.strip("/")}
    return host, {option: unquote(value) for option, value in given.items() if value} | query


def _convert(options: Mapping[str, str]) -> dict[str, Any]:
    converted = {}
    for option, text in options.items():
        if option not in _OPTIONS:
            shown = "" if {"sentinel_password", "ssl_password"} & options.keys() else f" {option!r}"
            raise _Mistake(f"has an unknown option{shown}. It may have: {', '.join(sorted(_OPTIONS))}.")
        convert, expected = _OPTIONS[option]
        try:
            converted[option] = convert(text)
        except (ValueError, LookupError, ImportError, AttributeError, TypeError):
            raise _Mistake(f"has a wrong {option}. It must be {expected}.") from None
    return converted


def _assemble(scheme: str, hosts: list[Host], options: dict[str, Any]) -> RedisUrl:
    if "connect_timeout" in options:  # kombu's name for it
        options.setdefault("socket_connect_timeout", options.pop("connect_timeout"))
    if options.get("protocol") == 3:  # 3 is the default, but passing it makes redis-py return replies in other shapes
        del options["protocol"]
    pool_options = _take(options, "max_connections", "timeout")
    tls_options = {option: value for option, value in options.items() if option.startswith("ssl_")}
    own = _take(options, "master_name", "min_other_sentinels", "sentinel_username", "sentinel_password", "sentinel_ssl")
    if "credential_provider" in options:
        _take(options, "username", "password")
    if scheme != "sentinel":
        if own:
            raise _Mistake(f"has the option {next(iter(own))}, so it must start with sentinel://.")
        if tls_options and scheme == "redis":
            raise _Mistake(f"has the option {next(iter(tls_options))}, so it must start with rediss://.")
        return RedisUrl(hosts=hosts, tls=scheme == "rediss", options=options, pool_options=pool_options)

    if "master_name" not in own:
        raise _Mistake("needs the master's name, as in sentinel://host:26379/0?master_name=mymaster.")
    sentinel_options = {"username": own.get("sentinel_username"), "password": own.get("sentinel_password")}
    if own.get("sentinel_ssl", bool(tls_options)):
        sentinel_options |= {"ssl": True, **tls_options}
    return RedisUrl(
        hosts=hosts,
        tls=bool(tls_options),
        options=options,
        pool_options=pool_options,
        master_name=own["master_name"],
        sentinel_options=sentinel_options,
        min_other_sentinels=own.get("min_other_sentinels", 0),
    )


def _take(options: dict[str, Any], *names: str) -> dict[str, Any]:
    return {name: options.pop(name) for name in names if name in options}


def _verify_mode(text: str) -> ssl.VerifyMode:
    """Celery spells it `CERT_NONE`, and redis-py `none`."""
    return ssl.VerifyMode[f"CERT_{text.upper().removeprefix('CERT_')}"]


def _flag(text: str) -> bool:
    """Accepts only known words, so that a typing mistake can't switch a check off."""
    truths = dict.fromkeys(("true", "t", "yes", "y", "on", "1"), True)
    return (truths | dict.fromkeys(("false", "f", "no", "n", "off", "0"), False))[text.lower()]


def _count(text: str) -> int:
    if (number := int(text)) < 0:
        raise ValueError(text)
    return number


def _seconds(text: str) -> float:
    if not 0 < (seconds := float(text)) < math.inf:
        raise ValueError(text)
    return seconds


def _each(names: str, convert: Callable[[str], Any], expected: str) -> dict[str, tuple[Callable[[str], Any], str]]:
    return dict.fromkeys(names.split(), (convert, expected))


_OPTIONS: dict[str, tuple[Any, str]] = {
    **{
        name: (convert, "as redis-py spells it")
        for name, convert in URL_QUERY_ARGUMENT_PARSERS.items()
        if name != "legacy_responses"
    },
    **_each("username password client_name master_name sentinel_username sentinel_password", str, "text"),
    **_each("ssl_ca_certs ssl_ca_path ssl_ca_data ssl_certfile ssl_keyfile ssl_password ssl_ciphers", str, "text"),
    **_each("db max_connections health_check_interval min_other_sentinels", _count, "a whole number"),
    **_each("socket_timeout socket_connect_timeout connect_timeout timeout", _seconds, "seconds, above 0"),
    **_each("ssl_check_hostname sentinel_ssl socket_keepalive retry_on_timeout", _flag, "true or false"),
    "protocol": ({"2": 2, "3": 3}.__getitem__, "2 or 3"),
    "ssl_cert_reqs": (_verify_mode, "required, optional or none"),
    "credential_provider": (lambda name: resolve_name(name)(), "a class that can be imported, as in module:Class"),
}
"""For each option, the function that parses its text, and how an error describes a valid value."""
