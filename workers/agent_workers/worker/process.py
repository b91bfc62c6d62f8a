"""One worker process: its connections, its background threads, and the way from a task to its steps."""

from __future__ import annotations

import logging
import threading
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from functools import lru_cache
from typing import TYPE_CHECKING, ParamSpec, TypeVar

import redis

from agent_core import Agent, telemetry
from agent_core.binding import UnknownMember, bind, bind_member
from agent_core.ids import derived_id, new_id
from agent_core.run.failure import Failure
from agent_core.run.outcomes import Halt
from agent_workers import logs
from agent_workers.errors import Unavailable, UnknownAgent, WorkerLost
from agent_workers.ledger import claims, fleet, gates
from agent_workers.ledger.claims import Claim, Holder, Ticket
from agent_workers.ledger.database import Ledger
from agent_workers.ledger.planning import ERRAND, HALT
from agent_workers.ledger.rows import News, Run, StepStatus
from agent_workers.streams.writer import Writer
from agent_workers.worker.errands import run_errand
from agent_workers.worker.instruments import Instruments
from agent_workers.worker.leases import Lease, Leases
from agent_workers.worker.step import Attempt
from agent_workers.worker.sweeper import TICK_SECONDS, Sweeper
from agent_workers.worker.threads import Threads
from agent_workers.worker.transcripts import Transcripts

if TYPE_CHECKING:
    from agent_workers.worker.node import Node

log = logging.getLogger(__name__)

P = ParamSpec("P")
T = TypeVar("T")

_DEFER_SECONDS = 0.5
_LEASES_OF_TRUST = 4

_agent_id = lru_cache(derived_id)


class Process:
    def __init__(self, node: Node) -> None:
        self.node, self.settings, self.registry, self.couriers = node, node.settings, node.registry, node.couriers
        self.ledger = Ledger(self.settings.database)
        self.broker = node.new_broker()
        self.holder = Holder(node.name, self.settings.lease_seconds)
        self.presence = fleet.Presence(
            id=new_id(), name=node.name, queues=node.queues, agents=list(self.registry.agents)
        )
        self.instruments = Instruments(self.ledger, self.broker, self.presence)
        self.threads = Threads(self)
        # A connection of its own, so that steps which wait for a lock can't starve the heartbeat.
        self._heartbeat_ledger = Ledger(self.settings.database)
        self.leases = Leases(self._heartbeat_ledger, self.holder, self.presence, node.profiles)
        self.transcripts = Transcripts()
        self.writer = Writer(self.broker)
        self.sweeper = Sweeper(self)
        self._one_suspect = threading.Lock()
        self._stopped = threading.Event()
        self._threads: list[threading.Thread] = []

    @property
    def draining(self) -> bool:
        return self.node.drain.has_begun

    def start(self) -> None:
        # Leases have a thread to themselves, so that a slow sweep can't make this process look dead.
        jobs = {
            "leases": lambda: self._repeat(self._keep_leases),
            "sweeper": lambda: self._repeat(self.sweeper.sweep),
            "counts": lambda: self._repeat(self.instruments.keep),
            "watch": lambda: self._repeat(self.threads.watch),
            "redis": self.writer.run,
        }
        self._threads = [
            threading.Thread(target=job, name=f"agent-workers-{name}", daemon=True) for name, job in jobs.items()
        ]
        for thread in self._threads:
            thread.start()

    def stop(self) -> None:
        self._stopped.set()
        self.writer.stop()
        self.threads.close()
        for thread in self._threads:
            thread.join(timeout=2)
        with suppress(Unavailable):
            self.hand_back()
            fleet.leave(self.ledger, self.presence)
        self.instruments.flush()
        self.ledger.close()
        self._heartbeat_ledger.close()
        self.broker.close()

    def hand_back(self) -> None:
        if self.leases.held:
            self.tell(self.leases.hand_back())
        self.writer.send()

    def run_step(self, step_id: str, task_id: str | None = None, *, orphaned: bool = False) -> list[StepStatus]:
        """Claims the step, and goes on for as long as a commit claims the next. Gives how each went."""
        statuses: list[StepStatus] = []
        if self.draining:  # it may exit at any moment, and a claim would be left to run out
            self.patiently(claims.put_off, self.ledger, step_id, 0)
            return statuses
        with ExitStack() as suspicion:
            claim = self._claim(step_id, suspicion)
            if claim and self.draining:  # the claim may have waited out an outage
                self.patiently(claims.put_back, self.ledger, claim.step, StepStatus.delayed)
                return statuses
            while claim:
                lease = self.leases.hold(claim.step)
                try:
                    with logs.about(claim.step):
                        claim = self._carry_out(claim, lease, task_id, statuses, orphaned)
                finally:
                    self.leases.release(lease)
                    suspicion.close()
        return statuses

    def _claim(self, step_id: str, suspicion: ExitStack) -> Claim | None:
        """One suspect at a time, so that a poisonous step can't keep taking the same neighbours with it."""
        if claim := self.patiently(claims.claim, self.ledger, Ticket(step_id), self.holder):
            return claim
        if not self._one_suspect.acquire(blocking=False):
            self.patiently(claims.put_off, self.ledger, step_id, _DEFER_SECONDS)
            return None
        suspicion.callback(self._one_suspect.release)
        return self.patiently(claims.claim, self.ledger, Ticket(step_id, may_be_suspect=True), self.holder)

    def _carry_out(
        self, claim: Claim, lease: Lease, task_id: str | None, statuses: list[StepStatus], orphaned: bool
    ) -> Claim | None:
        if claim.step.kind == ERRAND:
            statuses.append(run_errand(self, claim, news := News()))
            self.tell(news, task_id)
            return None
        agent, verdict = self._agent_for(claim, orphaned)
        if agent is None:  # in a rolling deploy, another worker has it
            self.patiently(claims.put_back, self.ledger, claim.step, StepStatus.delayed, delay=_DEFER_SECONDS)
            return None
        committed = Attempt(self, claim, lease, agent).carry_out(verdict)
        if committed is None:
            return None
        statuses.append(committed.status)
        telemetry.count(committed.turn)
        self.instruments.note_commit(claim, committed, time.monotonic() - lease.since)
        self.tell(committed.news, task_id)
        return committed.next

    def _agent_for(self, claim: Claim, orphaned: bool) -> tuple[Agent | None, Halt | None]:
        """A run whose agent is gone for good is ended by a stand-in, which needs only the name."""
        run = claim.run
        problem: Exception = WorkerLost(f"No worker has offered agent {run.agent!r} for an hour.")
        if run.agent in self.registry.agents:
            try:
                return self._resolve(self.registry.agents[run.agent], run, run.members), None
            except UnknownMember as error:
                problem = error
        elif self._never_offered(run.agent):
            problem = UnknownAgent(f"No worker has registered agent {run.agent!r}. Check its name, and their --agents.")
        elif not (orphaned or (claim.step.kind in (HALT, "persist") and not self._on_offer(run.agent))):
            return None, None
        stand_in = self._resolve(Agent(name=run.agent_name, agent_id=run.agent_id, queue=run.queue), run, [])
        ending = claim.step.kind in (HALT, "persist")
        return stand_in, None if ending else Halt(failure=Failure.of(problem))

    def _never_offered(self, agent: str) -> bool:
        """A name is taken on trust before the first worker starts. Its own workers get a while to follow."""
        waited = self.leases.healthy_for > _LEASES_OF_TRUST * self.holder.lease_seconds
        return waited and agent not in self.patiently(fleet.profiles, self.ledger)

    def _on_offer(self, agent: str) -> bool:
        """If not, a cancelled run is ended without it, since it holds its session's turn."""
        return any(agent in worker.agents for worker in self.patiently(fleet.alive, self.ledger))

    def _resolve(self, top: Agent, run: Run, members: list[str]) -> Agent:
        agent = bind(top, _agent_id(run.agent), self.ledger.sessions, self.ledger.memories, run.tenant)
        for member in members:
            agent = bind_member(agent, member, self.ledger.memories)
        return agent

    def member_queue(self, leader: Agent, member: str) -> str:
        try:
            return bind_member(leader, member, self.ledger.memories).queue
        except UnknownMember:  # its run will say so
            return leader.queue

    def tell(self, news: News, task_id: str | None = None) -> None:
        with suppress(Unavailable, redis.RedisError):  # the sweeper comes by every gate anyway
            for key in news.gates:
                gates.admit(self.ledger, key, self.broker.room, news)
        self.writer.post(self.broker.commands(news, task_id))

    def patiently(self, action: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
        """Waits out a database outage, until the process stops or its drain is over."""
        pause = 0.05
        while True:
            try:
                return action(*args, **kwargs)
            except Unavailable:
                self.leases.note_outage()
                if self._stopped.wait(pause) or self.node.drain.is_over:
                    raise
                pause = min(pause * 2, 1)

    def _keep_leases(self) -> None:
        self.node.drain.enforce(self)
        self.leases.keep()

    def _repeat(self, job: Callable[[], None]) -> None:
        last_problem = None
        while not self._stopped.is_set():
            try:
                job()
                last_problem = None
            except Exception as error:
                if isinstance(error, Unavailable):
                    self.leases.note_outage()
                if type(error) is not last_problem:
                    log.warning("%s", error, exc_info=not isinstance(error, Unavailable | redis.RedisError))
                last_problem = type(error)
            self._stopped.wait(TICK_SECONDS)
