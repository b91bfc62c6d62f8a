"""The checks that `doctor` runs. Each finding that isn't "ok" says what to do."""

from __future__ import annotations

import asyncio
import os
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import closing, suppress
from difflib import get_close_matches
from typing import Literal, NamedTuple

import redis

from agent_core import Message, Model, RunStatus
from agent_core.definition.models import models_of
from agent_core.errors import AgentError
from agent_core.models.base import ModelRequest
from agent_core.models.hosted import has_key_function
from agent_core.support.concurrency import on_loop
from agent_workers.cli.shared.dev_file import load_settings
from agent_workers.gateway.auth import Keys
from agent_workers.ledger import fleet, indexes, keys, stats
from agent_workers.ledger.database import Ledger
from agent_workers.ledger.rows import ACTIVE, StepStatus
from agent_workers.registry import Registry, export_dotenv
from agent_workers.settings import PREFIX, Settings
from agent_workers.transport.broker import Broker
from agent_workers.webhooks import WebhookPolicy
from agent_workers.worker import traces
from agent_workers.worker.webhook_secrets import check_secrets

OLDEST_VERSIONS = {"Redis": (6, 2), "PostgreSQL": (10,), "SQLite": (3, 35)}
"""The oldest versions that work. We need Redis 6.2 for GETDEL and ZRANGE's BYSCORE, and SQLite 3.35 for RETURNING.
PostgreSQL 10 is the oldest that was tested."""

_SLOW_SECONDS = 60
_MODEL_SECONDS = 30
_STATUS_WORDS = {
    StepStatus.running: "running",
    StepStatus.ready: "waiting for a worker",
    StepStatus.delayed: "in a backoff",
    StepStatus.gated: "held by a limit",
    StepStatus.queued: "waiting for their session",
    StepStatus.waiting: "waiting for a time, a signal or another run",
}


class Finding(NamedTuple):
    level: Literal["ok", "warn", "fail"]
    subject: str
    text: str


def run_checks(agents: str | None, *, ask_model: bool) -> Iterator[Finding]:
    try:
        settings = load_settings(agents=agents)
    except AgentError as error:
        yield Finding("fail", "settings", str(error))
        return
    export_dotenv()
    checks = {
        "settings": _settings(settings),
        "redis": _redis(settings),
        "database": _database(settings),
        "agents": _agents(settings, ask_model),
        "traces": _traces(),
    }
    for subject, findings in checks.items():
        try:
            yield from findings
        except AgentError as error:
            yield Finding("fail", subject, str(error))


def _settings(settings: Settings) -> Iterator[Finding]:
    known = [name.upper() for name in Settings.model_fields]
    given = {name.upper() for name in os.environ}
    unknown = sorted({name.removeprefix(PREFIX) for name in given if name.startswith(PREFIX)} - {*known})
    for name in unknown:
        guess = "".join(f" Did you mean {PREFIX}{each}?" for each in get_close_matches(name, known, n=1))
        yield Finding("warn", "settings", f"{PREFIX}{name} isn't a setting, and is ignored.{guess}")
    # These raise for settings with which a gateway or a worker would refuse to start.
    Keys(settings)
    WebhookPolicy.of(settings)
    weak_secrets = check_secrets(settings)
    yield from (Finding("warn", "settings", warning) for warning in weak_secrets)
    if not unknown and not weak_secrets:
        yield Finding("ok", "settings", "All are known and valid.")


def _redis(settings: Settings) -> Iterator[Finding]:
    with closing(Broker(settings.redis, settings.events_ttl_seconds)) as broker:
        broker.check()
        yield Finding("ok", "redis", f"{broker.address} answers.")
        about = {}
        with suppress(redis.RedisError):  # some hosted servers refuse INFO
            about = broker.redis.info()
    # Valkey reports the version of Redis that it is compatible with.
    if version := tuple(map(int, re.findall(r"\d+", str(about.get("redis_version", ""))))):
        yield from _version("redis", "Redis", version)
    if about.get("role") == "slave":
        yield Finding("fail", "redis", "It is a read-only replica. Use the primary's URL.")
    if (policy := about.get("maxmemory_policy", "noeviction")) != "noeviction":
        yield Finding("warn", "redis", f"It drops keys when full ({policy}). Set maxmemory-policy to noeviction.")
    if about.get("maxmemory") and (share := about["used_memory"] / about["maxmemory"]) > 0.9:
        fix = f"Raise it, or lower {PREFIX}EVENTS_TTL_SECONDS."
        yield Finding("fail" if share >= 1 else "warn", "redis", f"It uses {share:.0%} of its maxmemory. {fix}")


def _database(settings: Settings) -> Iterator[Finding]:
    with closing(Ledger(settings.database)) as ledger:
        product = "PostgreSQL" if ledger.is_postgresql else "SQLite"
        if problems := list(_version("database", product, ledger.server_version())):
            yield from problems
            return
        if ledger.is_read_only():
            yield Finding("fail", "database", f"{ledger.address} is read-only. Runs wait until it can be written to.")
        if ledger.is_behind():  # stop here: any further read would migrate it, and `doctor` changes nothing
            state = "is from an earlier release" if ledger.revision() else "has no tables yet"
            yield Finding("warn", "database", f"{ledger.address} {state}. Run `agent-workers migrate`, or a worker.")
            return
        yield Finding("ok", "database", f"{ledger.address} is at revision {ledger.revision()}.")
        if missing := ", ".join(str(index.name) for index in indexes.missing(ledger)):
            yield Finding("warn", "database", f"Some filters are slow without {missing}. Run `agent-workers migrate`.")
        yield _keys(settings, ledger)
        alive = fleet.alive(ledger)
        if alive:
            names = sorted({worker.name for worker in alive})
            shown = ", ".join(names[:10]) + (", ..." if names[10:] else "")
            yield Finding("ok", "workers", f"{len(alive)} alive: {shown}.")
        else:
            yield Finding("warn", "workers", "None is alive. Start one with `agent-workers worker --agents MODULE`.")
        yield from _queues(stats.step_counts(ledger), alive)
        yield from _runs(stats.unfinished_runs(ledger), alive)
        if alive and (count := stats.unfinished_beyond(ledger, max(worker.format for worker in alive))):
            fix = "Start a worker of the release that stored them."
            yield Finding("fail", "runs", f"{count:,} in a format that no live worker reads. {fix}")


def _keys(settings: Settings, ledger: Ledger) -> Finding:
    stored, create = len(keys.listed(ledger)), "Make one with `agent-workers keys create`."
    if stored or settings.api_keys:
        return Finding(
            "ok", "keys", f"{stored:,} stored, and {PREFIX}API_KEYS is {'set' if settings.api_keys else 'unset'}."
        )
    if keys.stamp(ledger) is None:
        return Finding("ok", "keys", f"There has never been one, so a gateway serves only localhost. {create}")
    return Finding("warn", "keys", f"None is stored, so a gateway without {PREFIX}API_KEYS refuses everyone. {create}")


def _version(subject: str, product: str, version: tuple[int, ...]) -> Iterator[Finding]:
    if version < OLDEST_VERSIONS[product]:
        found, needed = (".".join(map(str, each)) for each in (version, OLDEST_VERSIONS[product]))
        yield Finding("fail", subject, f"It is {product} {found}. Upgrade to {needed} or later.")


def _queues(step_counts: list[stats.StepCount], alive: list[fleet.WorkerInfo]) -> Iterator[Finding]:
    served = {queue for worker in alive for queue in worker.queues}
    for queue in sorted(served | {count.queue for count in step_counts}):
        by_status = {count.status: count for count in step_counts if count.queue == queue}
        sizes = [
            f"{by_status[status].size:,} {doing}" for status, doing in _STATUS_WORDS.items() if status in by_status
        ]
        text = f"Steps in {queue!r}: {', '.join(sizes) or 'none'}."
        if queue not in served:
            yield Finding("fail", "queue", f"{text} No worker serves it. Start one with `--queues {queue}`.")
        elif (ready := by_status.get(StepStatus.ready)) and ready.age > _SLOW_SECONDS:
            fix = "Add workers, or raise --concurrency."
            yield Finding("warn", "queue", f"{text} The oldest has waited {ready.age:,.0f} s. {fix}")
        else:
            yield Finding("ok", "queue", text)


def _runs(unfinished: dict[tuple[str, str], int], alive: list[fleet.WorkerInfo]) -> Iterator[Finding]:
    offered = {agent for worker in alive for agent in worker.agents}
    stranded: Counter[str] = Counter()
    for (agent, status), count in unfinished.items():
        if status in ACTIVE and agent not in offered:
            stranded[agent] += count
    for agent, count in sorted(stranded.items()):
        text = f"{count:,} waiting for agent {agent!r}, which no live worker offers. Add it to a worker's --agents."
        yield Finding("fail", "runs", text)
    if paused := sum(count for (_, status), count in unfinished.items() if status == RunStatus.paused):
        yield Finding("ok", "runs", f"{paused:,} paused for an answer: `agent-workers runs list --status paused`.")


def _agents(settings: Settings, ask_model: bool) -> Iterator[Finding]:
    if not settings.agents:
        yield Finding("warn", "agents", "No agents or models were checked. Pass --agents MODULE.")
        return
    registry = Registry.load(settings.agents, settings)
    yield Finding("ok", "agents", f"Loaded {', '.join(registry.agents)}.")
    registry.check_models()
    models = [model for agent in registry.all_agents() for model in models_of(agent)]
    models.sort(key=has_key_function, reverse=True)  # of two with one name, the later is kept, and can be asked
    for name, model in {f"{model.id} at {model.endpoint}": model for model in models}.items():
        yield _ask(name, model) if ask_model else Finding("ok", "model", f"{name} is set up. It wasn't asked.")


def _ask(name: str, model: Model) -> Finding:
    if has_key_function(model):
        return Finding("ok", "model", f"{name} gets each request's key from a function, so it wasn't asked.")
    request = ModelRequest(messages=[Message(role="user", content="Reply with the one word: ok")])
    try:
        on_loop(asyncio.wait_for(model.respond(request), _MODEL_SECONDS)).result()
    except TimeoutError:
        return Finding("fail", "model", f"{name} didn't answer in {_MODEL_SECONDS} s.")
    except Exception as error:  # a user's own model class may raise anything
        return Finding("fail", "model", f"{name}: {error}")
    return Finding("ok", "model", f"{name} answers.")


def _traces() -> Iterator[Finding]:
    if traces.wanted():
        traces.exporter().shutdown()
        yield Finding("ok", "traces", "An OTLP exporter is set up. Nothing was sent to it.")
