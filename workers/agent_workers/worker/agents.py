"""Finds the agent that a claimed step needs."""

from __future__ import annotations

from functools import lru_cache

from agent_core import RunStatus
from agent_core.definition.binding import UnknownMember, bind, bind_member
from agent_core.definition.fields import Definition
from agent_core.support.ids import derived_id
from agent_core.values.failure import Failure
from agent_core.values.outcomes import Halt
from agent_workers.errors import UnknownAgent, WorkerLost
from agent_workers.ledger import directory, fleet, reads
from agent_workers.ledger.claims import Claim
from agent_workers.ledger.database import Ledger
from agent_workers.ledger.planning import HALT
from agent_workers.ledger.rows import Run
from agent_workers.registry import Registry
from agent_workers.worker.leases import Leases

_agent_id = lru_cache(derived_id)


class AgentFinder:
    def __init__(self, registry: Registry, ledger: Ledger, leases: Leases) -> None:
        self._registry, self._ledger, self._leases = registry, ledger, leases

    def find(self, claim: Claim, orphaned: bool) -> tuple[Definition | None, Halt | None]:
        """Returns the step's agent, and an outcome to commit instead of performing the step, if there is one.

        The agent is None if the step should be left to another worker. If no worker will have the agent, a placeholder
        with its name is returned, with a Halt that fails the run.
        """
        run = claim.run
        problem: Exception = WorkerLost(f"No worker has offered agent {run.agent!r} for an hour.")
        if run.agent in self._registry.agents:
            try:
                return self._bound(self._registry.agents[run.agent], run, run.members), None
            except UnknownMember as error:
                problem = error
        elif self._leases.fleet_has_registered and run.agent not in directory.profiles(self._ledger):
            problem = UnknownAgent(f"No worker has registered agent {run.agent!r}. Check its name, and their --agents.")
        elif not (orphaned or self._must_stop_without_its_agent(claim)):
            return None, None
        placeholder = self._bound(Definition(name=run.agent_name, agent_id=run.agent_id, queue=run.queue), run, [])
        return placeholder, None if claim.step.kind in (HALT, "persist") else Halt(failure=Failure.of(problem))

    def member_queue(self, leader: Definition, member: str) -> str:
        try:
            return bind_member(leader, member, self._ledger.memories).queue
        except UnknownMember:  # the member's own run will fail with this error
            return leader.queue

    def _must_stop_without_its_agent(self, claim: Claim) -> bool:
        """Whether a placeholder should finish a cancelled or failed run, so that its session queue can move on.

        That is so if no live worker has the agent, unless it has its own stores: a placeholder would write the run
        to the ledger's stores instead.
        """
        stopped = claim.step.kind == HALT
        if claim.step.kind == "persist":
            stopped = reads.state(self._ledger, claim.run).status in (RunStatus.cancelled, RunStatus.error)
        return stopped and claim.run.agent not in fleet.served(self._ledger) | directory.with_own_stores(self._ledger)

    def _bound(self, top: Definition, run: Run, members: list[str]) -> Definition:
        agent = bind(top, _agent_id(run.agent), self._ledger.sessions, self._ledger.memories, run.tenant)
        for member in members:
            agent = bind_member(agent, member, self._ledger.memories)
        return agent
