"""One attempt at a claimed step: perform its effect, and commit the outcome.

This is the machine's driver on workers.
"""

from __future__ import annotations

import logging
import time
from collections.abc import Awaitable, Callable
from contextlib import nullcontext
from dataclasses import dataclass
from functools import partial

import redis

from agent_core.definition.fields import Definition
from agent_core.models.catalogue import has_price
from agent_core.perform.admission import estimated_tokens, used_tokens
from agent_core.perform.persist import Persisting, only_saves
from agent_core.perform.scope import Scope
from agent_core.run.budget import time_allowed
from agent_core.run.phases import model_for
from agent_core.run.replies import follows_answer
from agent_core.values.effects import CallModel, CallTool, Effect, Persist
from agent_core.values.events import RunResponseEvent
from agent_core.values.failure import Failure
from agent_core.values.gate import Gate
from agent_core.values.outcomes import Failed, Halt, ModelFailed, Outcome
from agent_core.values.python_types import warn_once
from agent_workers.errors import Unavailable, Unreadable
from agent_workers.ledger import claims, fence, openings, reads, usage_cap
from agent_workers.ledger.claims import Claim, LeaseOwner
from agent_workers.ledger.codec import Codec
from agent_workers.ledger.commit import Committed
from agent_workers.ledger.database import Ledger, is_outage
from agent_workers.ledger.media import LedgerSessions
from agent_workers.ledger.rows import Outbox, Step, StepStatus
from agent_workers.ledger.states import StoredState
from agent_workers.ledger.tenants import CachedLimits
from agent_workers.settings import Settings
from agent_workers.transport.broker import Broker
from agent_workers.transport.streams.writer import LiveBuffer, Writer
from agent_workers.worker import endings
from agent_workers.worker.commits import Commits
from agent_workers.worker.host import LedgerHost
from agent_workers.worker.leases import Lease
from agent_workers.worker.outages import RetryOnOutage
from agent_workers.worker.publisher import Publisher
from agent_workers.worker.scheduler import blocking
from agent_workers.worker.sharing import Sharing
from agent_workers.worker.threads import UserThreads
from agent_workers.worker.transcripts import ClaimReader, TranscriptCache
from agent_workers.worker.witness import Witness

log = logging.getLogger(__name__)

_STORE_PAUSES = [0.2, 0.4, 0.8, 1.6, *[2] * 14]
"""Seconds between retries while an agent's own store is unavailable: about 30 in all."""


@dataclass(frozen=True, kw_only=True)
class AttemptContext:
    """What all attempts in a process share."""

    settings: Settings
    ledger: Ledger
    lease_owner: LeaseOwner
    retry_on_outage: RetryOnOutage
    broker: Broker
    writer: Writer
    publisher: Publisher
    share: Sharing
    transcripts: TranscriptCache
    user_threads: UserThreads
    commits: Commits
    limits: CachedLimits
    witness: Callable[[Step], Witness]


class Attempt:
    def __init__(self, context: AttemptContext, claim: Claim, lease: Lease, agent: Definition) -> None:
        self._context, self.claim, self.lease, self.agent = context, claim, lease, agent
        self.step, self.run = claim.step, claim.run
        self._transcript = context.transcripts.take(claim.run)
        self._host = LedgerHost(context.ledger, claim, context.retry_on_outage, context.commits.keep)
        self._witness = context.witness(claim.step)
        self.outcome: Outcome | None = None
        self.passed_up: endings.Ending | None = None
        """Why the effect wasn't performed, if there is no outcome."""

    async def perform_and_commit(self, forced_outcome: Outcome | None = None) -> Committed | None:
        """Performs the step and commits its outcome, or commits `forced_outcome` instead.

        Returns None if there was nothing to commit, or if this worker no longer holds the step.
        """
        commit = partial(self._context.commits.commit, self.claim, self.agent)
        try:
            self.outcome = forced_outcome or await self._outcome()
            committed = await commit(self.outcome) if self.outcome else None
        except Exception as error:
            if is_outage(error) or isinstance(error, Unreadable):  # neither is the run's fault
                raise
            log.exception("Step %s of run %s failed", self.step.label, self.step.run_id)
            failure = Failure.of(error)
            effect = self.step.effect
            self.outcome = Halt(failure=failure) if effect is None else Failed(effect=effect, failure=failure)
            committed = await commit(self.outcome)

        await self._witness.note_commit(committed)
        if committed:
            self._transcript.note_commit(self.claim, committed)
        if not (committed and committed.decision.settled):
            self._context.transcripts.put(self.run, self._transcript)
        return committed

    async def _outcome(self) -> Outcome | None:
        """The outcome that was left on the step, or else that of performing its effect.

        None if there is none to commit.
        """
        context, step = self._context, self.step
        if step.payload is not None:
            return context.retry_on_outage(Codec(context.ledger, self.run).outcome, step.payload)
        self.claim.stored = self.claim.stored or context.retry_on_outage(
            StoredState.read, context.ledger, self.run, step.effect
        )
        self.state = self.claim.stored.state
        self.state.spec.user_id = self.state.spec.user_id or self.agent.user_id
        if step.effect not in self.state.pending and not self._is_held():  # the run has been stopped since the claim
            self.passed_up = endings.NOT_READY
            return None
        effect = self.state.pending[step.effect or 0]
        if isinstance(effect, CallModel) and (failure := self._cap_reached(effect)):
            return await self._refuse(effect, failure)
        allowed = time_allowed(self.agent, self.state)
        if allowed and self.run.deadline is None and self.state.is_working:
            await blocking(context.retry_on_outage, claims.start_clock, context.ledger, self.run, allowed)

        if isinstance(effect, CallModel | Persist) and context.ledger.is_postgresql:
            await self._transcript.read_ahead(self.claim, context.share)
        reader = ClaimReader(self._transcript, context.ledger, self.claim, context.retry_on_outage)
        scope = Scope(
            agent=self.agent,
            state=self.state,
            transcript=reader.transcript,
            reader=reader,
            emit=self._emit,
            host=self._host,
            abort=self.lease.abort,
            limits=context.settings.overridden_by(self.agent.limits),
            private_sessions=self.run.root is None,
            repeats=step.attempt - 1,
            has_mail=bool(self.run.mail),
            is_current=self._is_held,
            watch_tool=self._witness.watch_tool,
        )
        if isinstance(effect, Persist) and (persisted := await self._open_session(effect, scope)):
            return persisted
        if step.gate is None:
            return await self._perform(effect, scope)
        return await self._perform_gated(Gate.model_validate_json(step.gate), effect, scope)

    async def _open_session(self, effect: Persist, scope: Scope) -> Outcome | None:
        """Stores a session's first run in the ledger along with other steps. None if Persist has more to do."""
        storage, may_open = scope.storage, scope.state.spec.new_session and self._context.ledger.is_postgresql
        if not (may_open and isinstance(storage, LedgerSessions) and only_saves(scope)):
            return None
        try:
            persisting = Persisting(effect, scope)
            opening = openings.plan(storage, update, self.step) if (update := persisting.update()) else None
        except Exception:  # performing the effect will meet the error again, and make an outcome of it
            return None
        if opening is None:
            return None
        return persisting.outcome() if await self._context.share(openings.store, opening) else None

    def _cap_reached(self, effect: CallModel) -> Failure | None:
        """Checks the tenant's `monthly_cost`. That takes a query only if the tenant has one."""
        context, tenant = self._context, self.run.tenant
        if context.retry_on_outage(context.limits.of, tenant).monthly_cost is None:
            return None
        if not has_price(model := model_for(self.agent, self.state, effect)):
            warn_once(
                f"Model {model.id!r} has no price, so its requests don't count against any tenant's monthly_cost."
            )
        return context.retry_on_outage(usage_cap.reached, context.ledger, tenant, self.step.started_at or time.time())

    async def _refuse(self, effect: CallModel, failure: Failure) -> Outcome | None:
        """The outcome of a request that the tenant can't pay for. No retry or fallback follows it.

        A child's failure would only be a tool's result to its parent, so a child fails the run at the top instead.
        """
        context = self._context
        if follows_answer(effect):
            return ModelFailed(effect=effect.id, failure=failure)
        if self.run.root is None:
            return Failed(effect=effect.id, failure=failure)
        outbox = Outbox()
        await blocking(context.retry_on_outage, usage_cap.fail_tree, context.ledger, self.step, failure, outbox)
        await blocking(context.publisher.publish, outbox)
        self.passed_up = endings.OVER_COST
        return None

    async def _perform_gated(self, gate: Gate, effect: Effect, scope: Scope) -> Outcome | None:
        """Performs the effect if the gate's rate limits allow it. Otherwise sends the step back to the gate.

        The call is counted now, not when the gate admitted it. Otherwise the steps that a backlog has held up would all
        start at once.
        """
        context, estimate = self._context, estimated_tokens(gate, scope)
        try:
            fits = not (gate.rate or gate.tokens_per_minute) or await blocking(
                context.broker.meter.take, gate, estimate
            )
        except redis.RedisError:
            fits = False
        if not fits:
            unclaim = partial(claims.unclaim, context.ledger, self.step, StepStatus.gated, cost=estimate)
            await blocking(context.retry_on_outage, unclaim)
            self.passed_up = endings.GATED
            return None
        outcome = await self._perform(effect, scope)
        try:
            if gate.tokens_per_minute:
                await blocking(context.broker.meter.charge, gate, used_tokens(outcome) - estimate)
        except redis.RedisError as error:
            log.warning("Tokens weren't counted at %s: %s", gate.key, error)
        return outcome

    async def _perform(self, effect: Effect, scope: Scope) -> Outcome:
        context = self._context
        root = (
            context.retry_on_outage(reads.root_of, context.ledger, self.run)
            if isinstance(effect, CallTool)
            else self.run
        )
        began = max(self.step.started_at or 0, self.claim.updated_at)  # never earlier than the last journal entry
        self._live_events = LiveBuffer(context.writer, root, self.claim.entries, effect.id, self.step.number, began)
        has_deadline = bool(self.run.deadline or root.deadline)
        perform = partial(context.user_threads.perform, self.claim, effect, scope, has_deadline=has_deadline)
        try:
            with fence.writing_for(self.step) if isinstance(effect, Persist) else nullcontext():
                outcome = await (
                    perform() if isinstance(effect, CallTool) else self._retry_store_outages(perform, scope)
                )
        finally:
            self._live_events.flush()
        if isinstance(outcome, Failed) and isinstance(error := outcome.failure.exception(), Unreadable):
            raise error  # the transcript is read lazily, so a damaged one shows up only here
        if isinstance(outcome, Failed) and isinstance(effect, CallTool) and isinstance(error, Unavailable):
            raise error  # a step's result couldn't be stored, so the call is left to another worker
        return outcome

    async def _retry_store_outages(self, perform: Callable[[], Awaitable[Outcome]], scope: Scope) -> Outcome:
        """Retries `perform` while a store is unavailable, instead of failing the run at once.

        An agent's own store gets about 30 s. If the store is the ledger, each retry waits for as long as the outage
        lasts.
        """
        context, scope.will_retry = self._context, is_outage
        for pause in _STORE_PAUSES:
            outcome = await perform()
            if not (isinstance(outcome, Failed) and is_outage(outcome.failure.exception())) or scope.abort.is_set:
                return outcome
            await blocking(time.sleep, pause)
            # Wait for the ledger with a write, since a read-only replica would answer a read.
            await blocking(context.retry_on_outage, claims.renew, context.ledger, [self.step], context.lease_owner)
            if not self._is_held():  # the outage may have been a failover that lost the claim
                return outcome
        scope.will_retry = None
        return await perform()

    def _is_held(self) -> bool:
        return bool(self._context.retry_on_outage(claims.still_held, self._context.ledger, [self.step]))

    def _emit(self, event: RunResponseEvent) -> None:
        parent = self.state.spec.parent
        if not self.lease.abort.is_set and not (parent and parent.is_reasoner):
            self._witness.hear(event)
            self._live_events.emit(event)
