"""The whole fleet's metrics, for Prometheus.

Label values come from the agents' code and never from a request, so a caller can't create new series.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from itertools import accumulate

import redis
from prometheus_client import generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily, Metric
from prometheus_client.utils import floatToGoString

from agent_core.values.response import RunStatus
from agent_workers.errors import Unavailable
from agent_workers.ledger import directory, fleet, stats
from agent_workers.ledger.database import Ledger
from agent_workers.ledger.rows import ACTIVE, UNFINISHED, StepStatus
from agent_workers.transport.broker import Broker
from agent_workers.transport.counts import BUCKETS, Key, abandoned, totals

_PREFIX = "agent_workers_"
_COUNTERS = {
    "runs": ("Times that a top-level run ended or paused.", ["agent", "status"]),
    "steps": ("Committed steps.", ["agent", "kind", "name", "status"]),
    "retries": ("Retries of model calls and tool calls.", ["agent"]),
    "lost_leases": ("Steps taken back from a worker that fell silent.", ["agent"]),
    "abandoned_calls": ("Calls whose code ran on after its result was no longer wanted.", ["agent", "name"]),
    "tokens": ("Tokens that models read and wrote.", ["agent", "direction"]),
    "cost_dollars": ("What the model requests of known price cost.", ["agent", "model"]),
    "unpriced_requests": ("Model requests whose cost is unknown.", ["agent", "model"]),
}


def exposition(ledger: Ledger, broker: Broker) -> bytes:
    """The metrics in the text format, version 0.0.4. If the database or Redis is down, only its metrics are missing."""
    return generate_latest(_FleetCollector(ledger, broker))


class _FleetCollector:
    def __init__(self, ledger: Ledger, broker: Broker) -> None:
        self._ledger, self._broker = ledger, broker

    def collect(self) -> Iterable[Metric]:
        ledger, found = self._ledger, list[Metric]()
        up: dict[Key, int] = {("database",): 0, ("redis",): 0}
        profiles: dict[str, directory.Profile] = {}
        alive: list[fleet.WorkerInfo] = []
        with suppress(Unavailable):
            profiles, alive = directory.profiles(ledger), fleet.alive(ledger)
            found += [_unfinished_runs(ledger, profiles), *_queues(ledger, profiles, alive)]
            up["database",] = 1
        with suppress(redis.RedisError):
            counted = _zeros(profiles) | totals(self._broker)
            hidden = _without_telemetry(profiles)
            counted = {key: amount for key, amount in counted.items() if key[1] not in hidden}
            threads = abandoned(self._broker, [worker.id for worker in alive])
            found += [*_counters(counted), _latency(counted), _abandoned_threads(counted, threads)]
            up["redis",] = 1
        return [_gauge("server_up", "Whether the gateway could read the server.", ["server"], up), *found]


def _unfinished_runs(ledger: Ledger, profiles: Mapping[str, directory.Profile]) -> Metric:
    hidden = _without_telemetry(profiles)
    shown: Counter[Key] = Counter({(agent, status.lower()): 0 for agent in profiles for status in UNFINISHED})
    for (agent, status), count in stats.unfinished_runs(ledger).items():
        shown[agent if agent in profiles else "", status.lower()] += count  # a caller may have made the name up
    wanted = {key: count for key, count in shown.items() if key[0] not in hidden}
    return _gauge("unfinished_runs", "Top-level runs that haven't ended.", ["agent", "status"], wanted)


def _queues(
    ledger: Ledger, profiles: Mapping[str, directory.Profile], alive: list[fleet.WorkerInfo]
) -> Iterator[Metric]:
    step_counts = stats.step_counts(ledger, _without_telemetry(profiles))
    served: Counter[Key] = Counter((queue,) for worker in alive for queue in worker.queues)
    queues = {count.queue for count in step_counts} | {
        profile.queue for profile in profiles.values() if profile.telemetry
    }
    idle: dict[Key, float] = dict.fromkeys([*served, *((queue,) for queue in queues)], 0)
    ready = [count for count in step_counts if count.status == StepStatus.ready]

    depth = idle | {(count.queue,): count.size for count in ready}
    yield _gauge("queue_depth", "Steps that wait only for a free worker or their tenant's turn.", ["queue"], depth)
    age = idle | {(count.queue,): max(count.age, 0) for count in ready}
    yield _gauge("queue_oldest_age_seconds", "How long the oldest ready step has waited.", ["queue"], age)
    yield _gauge("queue_workers", "Live worker processes that serve the queue.", ["queue"], idle | served)
    sizes: dict[Key, int] = {(count.queue, count.status): count.size for count in step_counts}
    yield _gauge("open_steps", "Steps that haven't been committed.", ["queue", "status"], sizes)
    yield _gauge("live_workers", "Worker processes whose heartbeat is current.", [], {(): len(alive)})


def _zeros(profiles: Mapping[str, directory.Profile]) -> dict[Key, float]:
    """Starts the counters that alerts watch at 0, because Prometheus sees no increase in a series' first value."""
    settled = [status.name for status in RunStatus if status.value not in ACTIVE]
    keys: list[Key] = [("runs", agent, status) for agent in profiles for status in settled]
    keys += [(name, agent) for agent in profiles for name in ("retries", "lost_leases")]
    return dict.fromkeys(keys, 0)


def _counters(counted: Mapping[Key, float]) -> Iterator[Metric]:
    for name, (meaning, labels) in _COUNTERS.items():
        family = CounterMetricFamily(_PREFIX + name, meaning, labels=labels)
        for key in sorted(key for key in counted if key[0] == name):
            family.add_metric(key[1:], counted[key])
        yield family


def _latency(counted: Mapping[Key, float]) -> Metric:
    family = HistogramMetricFamily(
        f"{_PREFIX}step_duration_seconds", "From a step's claim to its commit.", labels=["agent", "kind", "name"]
    )
    sizes: defaultdict[Key, dict[float, float]] = defaultdict(lambda: dict.fromkeys(BUCKETS, 0))
    for key in (key for key in counted if key[0] == "bucket"):
        # Workers of another release may have other bounds, so each count goes to the first of our buckets that fits.
        sizes[key[1:-1]][next(bound for bound in BUCKETS if bound >= float(key[-1]))] += counted[key]
    for step in sorted(sizes):
        buckets = zip(map(floatToGoString, BUCKETS), accumulate(sizes[step].values()), strict=True)
        family.add_metric(step, list(buckets), counted.get(("seconds", *step), 0))
    return family


def _abandoned_threads(counted: Mapping[Key, float], threads: Counter[Key]) -> Metric:
    """A series for each tool that has ever been abandoned, so that it falls to 0 when its threads end."""
    values = {key[1:]: threads[key[1:]] for key in counted if key[0] == "abandoned_calls"}
    return _gauge("abandoned_threads", "Threads still running an abandoned call.", ["agent", "name"], values)


def _gauge(name: str, meaning: str, labels: list[str], values: Mapping[Key, float]) -> Metric:
    family = GaugeMetricFamily(_PREFIX + name, meaning, labels=labels)
    for key in sorted(values):
        family.add_metric(key, values[key])
    return family


def _without_telemetry(profiles: Mapping[str, directory.Profile]) -> set[str]:
    """The agents that have `telemetry=False`. The metrics leave them out."""
    return {name for name, profile in profiles.items() if not profile.telemetry}
