"""The real ledger and machine with no threads and no Redis: the test says who claims, commits or dies, and when."""

import operator
import sys

import sqlalchemy as sa

from agent_core.definition.binding import bind, bind_member
from agent_core.perform.effect import perform
from agent_core.perform.scope import Scope
from agent_core.run.budget import time_allowed
from agent_core.run.transcript import Transcript
from agent_core.support.ids import derived_id
from agent_core.values.limits import Limits
from agent_workers import Client, Settings
from agent_workers.client.direct import DirectBackend
from agent_workers.client.shared import Connections
from agent_workers.ledger import claims, commit, directory, formats, gates, memos, reads, sweeps, tables, timers
from agent_workers.ledger.codec import Codec
from agent_workers.ledger.commit_plan import Committer
from agent_workers.ledger.database import VERSION_TABLE
from agent_workers.ledger.rows import Outbox, Step
from agent_workers.ledger.states import StoredState
from agent_workers.worker.host import LedgerHost
from tests.support.services import free_port

LEASE_OWNER = claims.LeaseOwner("staged", lease_seconds=1000)


class Stage:
    def __init__(self, database_url, ledger=None):
        """A `ledger` is borrowed and left open, so that its connections and compiled statements outlast the stage."""
        unused = f"redis://127.0.0.1:{free_port()}"
        self.settings = Settings(_env_file=None, database_url=database_url, redis_url=unused)
        self.agents = {}
        self.client = Client(settings=self.settings)
        self._owns_ledger = ledger is None
        if ledger:
            self.client._backend = DirectBackend(self.settings, shared=Connections(self.settings, ledger))
        self.ledger = self.client._backend.ledger
        self.client._backend.broker.commands = self.publish  # `publish` returns no commands, so nothing goes to Redis
        self.gates = gates.Gates(self.ledger, self.client._backend.shared.limits)
        self.shared_format = formats.NEWEST
        self.messages = []
        """The ids of the steps that were sent, oldest first."""

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.client._backend.broker.close()
        if self._owns_ledger:
            self.ledger.close()

    def clear(self):
        self.messages.clear()
        self.client._backend.shared._profiles.clear()
        with self.ledger.transaction() as connection:
            # Sorted, so that deleting a later table's rows makes the triggers remove the media that sessions still
            # held.
            for name in sorted(set(sa.inspect(connection).get_table_names()) - {VERSION_TABLE}):
                connection.execute(sa.table(name).delete())

    def offer(self, *agents):
        """Registers the agents, as a tool's children need. From then on, only registered agents can be submitted."""
        self.agents |= {agent.name: agent for agent in agents}
        profiles = [
            directory.Profile(
                name=agent.name, queue=agent.queue, is_workflow=agent._workflow is not None, limits=Limits()
            )
            for agent in agents
        ]
        directory.register(self.ledger, profiles, "agents")
        self.client._backend.shared._profiles.clear()

    def submit(self, agent, message="Hi", **options):
        self.agents[agent.name] = agent
        return self.client.submit(agent.name, message, **options)

    def publish(self, outbox, task_id=None):
        for key in outbox.gates:
            self.gates.admit(key, lambda gate: (sys.maxsize, sys.maxsize), outbox)
        self.messages += [step.id for step in outbox.steps]

    def claim(self, step_id):
        request = claims.ClaimRequest(step_id, may_be_suspect=True)
        [claim] = claims.claim_by_shortcut(self.ledger, [request], LEASE_OWNER)
        return claim or claims.claim(self.ledger, request, LEASE_OWNER)

    def keep(self, done):
        if outbox := memos.keep_by_shortcut(self.ledger, [done])[0] or memos.keep_step(self.ledger, done):
            self.publish(outbox)
        return outbox is not None

    def perform(self, claim):
        if claim.step.payload is not None:
            return Codec(self.ledger, claim.run).outcome(claim.step.payload)
        agent, state = self._agent_of(claim.run), StoredState.read(self.ledger, claim.run, claim.step.effect).state
        if (allowed := time_allowed(agent, state)) and state.is_working:
            claims.start_clock(self.ledger, claim.run, allowed)
        scope = Scope(
            agent=agent,
            state=state,
            transcript=lambda: Transcript(reads.records(self.ledger, claim.run, until=claim.entries)),
            emit=lambda event: None,
            host=LedgerHost(self.ledger, claim, operator.call, self.keep),
            has_mail=bool(claim.run.mail),
            repeats=claim.step.attempt - 1,
        )
        return perform(state.pending[claim.step.effect], scope)

    def commit(self, claim, outcome, **options):
        finished = self.finished(claim, outcome, **options)
        return commit.commit_by_shortcut(self.ledger, [finished])[0] or commit.commit(self.ledger, *finished)

    def finished(self, claim, outcome, *, claims_successor=False):
        by = Committer(
            agent=self._agent_of(claim.run),
            limits=self.settings,
            lease_owner=LEASE_OWNER,
            member_queue=lambda member: "agents",
            claims_successor=lambda done, successor: claims_successor,
            shared_format=self.shared_format,
        )
        return commit.Performed(claim, outcome, by)

    def work(self):
        """Acts as one worker with one slot, until no message is left."""
        while self.messages:
            if claim := self.claim(self.messages.pop(0)):
                self.publish(self.commit(claim, self.perform(claim)).outbox)

    def work_up_to(self, kind):
        """Works until a step of that kind is claimed, and returns the claim without performing the step."""
        while not (claim := self.claim(self.messages.pop(0))) or claim.step.kind != kind:
            if claim:
                self.publish(self.commit(claim, self.perform(claim)).outbox)
        return claim

    def pass_time(self, seconds=2 * LEASE_OWNER.lease_seconds):
        """Simulates time passing by moving the ledger's times back, then sweeps. By default every lease runs out."""
        with self.ledger.connect() as connection:
            for column in (tables.steps.c.due, tables.steps.c.until, tables.runs.c.deadline):
                connection.execute(column.table.update().where(column.is_not(None)).values({column: column - seconds}))
        found, outbox = sweeps.find_work(self.ledger), Outbox()
        for backlog in sweeps.backlogs(self.ledger) if found.ready else ():
            sweeps.resend(self.ledger, backlog, backlog.now, outbox)
        duties = {
            sweeps.wake_due: found.due,
            timers.fire: found.timers,
            sweeps.enforce_deadlines: found.overdue,
            claims.reclaim_expired: found.expired,
        }
        for duty in filter(duties.get, duties):
            duty(self.ledger, outbox)
        outbox.gates.update(gates.with_waiting_steps(self.ledger) if found.gated else ())
        self.publish(outbox)

    def rows(self, query):
        with self.ledger.connect() as connection:
            return connection.execute(query).all()

    def open_steps(self):
        return [Step.of(row) for row in self.rows(sa.select(tables.steps))]

    def _agent_of(self, run):
        agent = bind(self.agents[run.agent], derived_id(run.agent), self.ledger.sessions, self.ledger.memories)
        for member in run.members:
            agent = bind_member(agent, member, self.ledger.memories)
        return agent
