"""One chaos run: waves of callers, a fault in the midst of each wave, and a verdict."""

import os
import random
import threading
from collections import Counter, defaultdict
from contextlib import ExitStack
from dataclasses import dataclass, field

import sqlalchemy as sa

from agent_core import RunStatus
from agent_workers.ledger.tables import journal, runs
from tests.chaos import workload
from tests.chaos.callers import Caller
from tests.chaos.cluster import FAULTS, PATIENCE, Cluster
from tests.support.fleet import Fleet
from tests.support.services import Postgres, Redis
from tests.support.waiting import wait_until

_RUNS_FOR_EACH_ROUND_OF_FAULTS = 500


@dataclass
class Report:
    recoveries: list[tuple[str, float]] = field(default_factory=list)
    violations: list[str] = field(default_factory=list)
    totals: Counter = field(default_factory=Counter)


def run_trial(folder, *, count, seed, lease_seconds, local_handoff):
    with ExitStack() as stack:
        postgres, redis = stack.enter_context(Postgres()), stack.enter_context(Redis())
        settings = {"lease_seconds": lease_seconds, "local_handoff": local_handoff}
        cluster = Cluster(stack.enter_context(Fleet(folder, postgres.url, redis.url, **settings)), postgres, redis)
        stack.callback(cluster.disconnect)
        return Trial(cluster, random.Random(seed)).run(count)


class Trial:
    """The seed fixes the runs, the order of the faults and their place in each wave. Timing does the rest."""

    def __init__(self, cluster, chance):
        self.cluster, self.chance, self.client = cluster, chance, cluster.fleet.client
        self.callers, self.report = [], Report()

    def run(self, count):
        rounds = -(-count // _RUNS_FOR_EACH_ROUND_OF_FAULTS)
        schedule = self.chance.sample(list(FAULTS) * rounds, len(FAULTS) * rounds)
        self.cluster.replenish()
        self.cluster.await_workers()
        try:
            for index, fault in enumerate(schedule):
                self._wave([self._caller(number, count) for number in range(index, count, len(schedule))], fault)
        except TimeoutError as error:
            self.report.violations.append(str(error))
        self._judge()
        return self.report

    def _caller(self, number, count):
        session_id = f"s{self.chance.randrange(count // 50 + 1)}" if self.chance.random() < 0.3 else None
        return Caller(f"r{number}", self.chance.choice(workload.PLANS), self.chance.random() < 0.5, session_id)

    def _wave(self, wave, fault):
        cluster, strike_after, pick = self.cluster, int(len(wave) * self.chance.uniform(0, 0.4)), self.chance.random()
        self.callers += wave
        for caller in wave:
            threading.Thread(target=caller.call, args=(self.client,), daemon=True).start()

        def done():
            return sum(caller.done for caller in wave)

        wait_until(lambda: done() >= strike_after, PATIENCE, "the first runs of a wave")
        busy = wait_until(lambda: cluster.busy_workers() or (done() == len(wave) and cluster.workers), PATIENCE)
        with FAULTS[fault](cluster, busy[int(pick * len(busy))]):
            seconds = cluster.recovery()
        self.report.recoveries.append((fault, seconds))
        print(f"{fault:<22} recovered in {seconds:4.1f} s (load average {os.getloadavg()[0]:.1f})", flush=True)

        cluster.replenish()
        wait_until(lambda: done() == len(wave), PATIENCE, f"every run to end after {fault}")
        cluster.await_workers()
        self._see_every_worker_consume(fault)

    def _see_every_worker_consume(self, fault):
        idle = {worker.name for worker in self.cluster.workers}

        def all_took_a_step():
            probe = self.client.submit("leader", workload.message("probe", ""))
            probe.result(PATIENCE)
            idle.difference_update(step.worker for step in probe.steps())
            return not idle

        wait_until(all_took_a_step, PATIENCE, f"every worker to consume after {fault}")

    def _judge(self):
        executions, entries = defaultdict(list), defaultdict(list)
        for line in (self.cluster.fleet.folder / "executions.log").read_text().splitlines():
            kind, name, attempt = line.split()
            executions[name.split(".")[0]].append((kind, name, int(attempt)))
        with self.client._backend.ledger.connect() as connection:
            for entry in connection.execute(sa.select(journal, runs.c.run_id).join(runs, runs.c.id == journal.c.root)):
                entries[entry.run_id].append(entry)

        for caller in self.callers:
            ran = executions[caller.name]
            faults = self._faults_of(caller, ran, entries[caller.name])
            self.report.violations += [f"{caller.name} ({caller.plan}): {fault}" for fault in faults]
            calls = Counter((kind, name) for kind, name, _ in ran if kind != "flaky")
            self.report.totals.update(
                {
                    "runs": 1,
                    "steps": len(entries[caller.name]),
                    "model and tool calls": len(ran),
                    "repeated after a loss": calls.total() - len(calls),
                    "at_most_once calls": sum(kind == "pay" for kind, _ in calls),
                    "content resets": caller.resets,
                }
            )

    def _faults_of(self, caller, executions, entries):
        yield from workload.faults_in(executions, entries)
        if caller.response is None or caller.response.status is not RunStatus.completed:
            yield f"did not complete: {caller.error or (caller.response and caller.response.status)!r}"
            return
        answer = caller.response.content
        yield from workload.faults_in_answer(caller.name, caller.plan, answer, executions, entries)
        if caller.text != answer:
            yield f"its reader ended with {caller.text!r}"
        session = self.client.get_session(caller.response.session_id)
        if [run["content"] for run in session.memory["runs"] if run["run_id"] == caller.name] != [answer]:
            yield "its session doesn't hold it exactly once"
        counted = [name for name in session.state.get("counted", ()) if name.startswith(f"{caller.name}.")]
        if counted != workload.counts(caller.name, caller.plan):
            yield f"its session's state holds {counted}"
