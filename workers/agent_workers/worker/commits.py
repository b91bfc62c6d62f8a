"""How this worker commits an outcome, and which successors it claims in the same commit."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from agent_core.definition.fields import Definition
from agent_core.values.outcomes import Outcome
from agent_workers.errors import Unreadable
from agent_workers.ledger import memos
from agent_workers.ledger.claims import Claim, LeaseOwner
from agent_workers.ledger.commit import Committed, Performed, commit, commit_by_shortcut
from agent_workers.ledger.commit_plan import Committer
from agent_workers.ledger.database import Ledger
from agent_workers.ledger.memos import ToolStep
from agent_workers.ledger.rows import Step
from agent_workers.settings import Settings
from agent_workers.worker.agents import AgentFinder
from agent_workers.worker.drain import Drain
from agent_workers.worker.outages import RetryOnOutage
from agent_workers.worker.publisher import Publisher
from agent_workers.worker.scheduler import Scheduler, blocking
from agent_workers.worker.sharing import Sharing


@dataclass(frozen=True, kw_only=True, eq=False)
class Commits:
    settings: Settings
    ledger: Ledger
    lease_owner: LeaseOwner
    agents: AgentFinder
    drain: Drain
    retry_on_outage: RetryOnOutage
    share: Sharing
    scheduler: Scheduler
    publisher: Publisher
    shared_format: Callable[[], int]
    """Returns the newest format that every live worker reads."""
    is_held: Callable[[str], bool]
    """Whether a queue's steps wait for their tenant's turn, which a handoff would skip."""

    async def commit(self, claim: Claim, agent: Definition, outcome: Outcome) -> Committed | None:
        """Commits the outcome. Returns None if this worker no longer holds the step."""
        by = Committer(
            agent=agent,
            limits=self.settings.overridden_by(agent.limits),
            lease_owner=self.lease_owner,
            member_queue=partial(self.agents.member_queue, agent),
            claims_successor=self._claims_successor,
            shared_format=self.shared_format(),
            version=self.settings.version,
        )
        try:
            return await self.share(commit_by_shortcut, Performed(claim, outcome, by)) or await blocking(
                self.retry_on_outage, commit, self.ledger, claim, outcome, by
            )
        except Unreadable:
            # A newer worker has changed the run since the claim. Keep the outcome for such a worker to commit.
            claim.step.payload = outcome.to_json()
            raise

    def keep(self, step: ToolStep) -> bool:
        """Commits a step of a tool, from the tool's thread. False if this worker no longer holds the tool's call."""
        outbox = self.scheduler.start(self.share(memos.keep_by_shortcut, step)).result()
        if outbox := outbox or self.retry_on_outage(memos.keep_step, self.ledger, step):
            self.publisher.publish(outbox)
        return outbox is not None

    def _claims_successor(self, done: Step, successor: Step) -> bool:
        """Whether to run the only successor of `done` in the same task, which saves a trip through the broker."""
        if successor.kind in ("prepare", "persist"):
            return True
        if successor.queue != done.queue or self.drain.has_begun:
            return False
        # Prepare, and a step that only commits a stored outcome, share a task with the model call that follows them.
        was_preamble = done.kind == "prepare" or done.payload is not None
        hands_off = self.settings.local_handoff and not self.is_held(successor.queue)
        return hands_off or (was_preamble and successor.kind == "model")
