"""The backend that talks to the ledger and Redis itself."""

from __future__ import annotations

import asyncio
import copy
import re
import time
from collections import deque
from collections.abc import AsyncGenerator, Generator, Mapping
from contextlib import aclosing
from datetime import datetime
from itertools import islice
from typing import Any, Self

from agent_core import RunResponseEvent, RunStatus, SessionSummary, UserMemory
from agent_core.errors import Conflict, UnknownRun
from agent_core.storage.session import AgentSession
from agent_core.storage.sql import SqlStorage
from agent_core.values.executions import ToolExecution
from agent_core.values.files import FileInfo
from agent_core.values.limits import Limits
from agent_core.values.memories import DEFAULT_USER
from agent_core.values.options import LONGEST_NAME, is_name
from agent_core.values.usage import ModelUsage
from agent_core.values.waits import WaitInfo
from agent_workers.client import forking
from agent_workers.client.admission import as_correction, require_no_path, storable, submission
from agent_workers.client.backend import Answers, Backend
from agent_workers.client.deletion import Deletion
from agent_workers.client.lookups import Lookup, ask
from agent_workers.client.request import JSON_OPTIONS, RunRequest, quoted, signal_value
from agent_workers.client.shared import Connections
from agent_workers.client.tokens import Signer, TokenRequest
from agent_workers.client.wire import MOST_ITEMS, Progress
from agent_workers.filters import read_filters
from agent_workers.inspection import export
from agent_workers.ledger import (
    control,
    directory,
    erase,
    files,
    keys,
    reads,
    search,
    session_runs,
    signals,
    stats,
    tenants,
    usage,
)
from agent_workers.ledger.bulk import Action, Selection
from agent_workers.ledger.directory import Profile
from agent_workers.ledger.rows import Outbox, Run
from agent_workers.ledger.submit import Submission, submit
from agent_workers.ledger.tenants import LimitChanges, TenantLimits
from agent_workers.ledger.user_limit import UserLimit
from agent_workers.settings import Settings
from agent_workers.transport.drafts import Drafts
from agent_workers.transport.streams.followers import EventFollower, ResultFollower
from agent_workers.transport.streams.reader import afollow, follow, in_turn
from agent_workers.views import RunInfo, RunResult, StepInfo, UsageBy, UsageRow

PART_SECONDS: float = 10
"""How long one part of `act_on_all` goes on. Many proxies give up on a response after 30 s."""


class DirectBackend(Backend):
    _user_limit: UserLimit | None = None
    """Set only for a token's user."""

    def __init__(self, settings: Settings, tenant: str = "", shared: Connections | None = None) -> None:
        self.shared, self.tenant = shared or Connections(settings), tenant
        self.settings, self.ledger, self.broker = settings, self.shared.ledger, self.shared.broker

    def for_tenant(self, tenant: str) -> Self:
        view = copy.copy(self)
        view.tenant = tenant
        return view

    def session_named(self, name: str) -> str:
        """The stored id of the session that the caller means by this name. It differs only for a token's user."""
        return name

    def as_stored(self, request: RunRequest) -> RunRequest:
        """The request with the ids under which it is stored. They differ only for a token's user."""
        return request

    def profile(self, agent: str) -> Profile:
        """Raises `UnknownAgent` unless the caller may use the agent."""
        return self.shared.profile(agent)

    def submit(self, agent: str, request: RunRequest) -> RunInfo:
        return self.accept([self.check(agent, request)])[0]

    def submit_many(self, agent: str, requests: list[RunRequest]) -> list[RunInfo]:
        """Checks every request before accepting any.

        They are accepted in batches, since one transaction can hold only so many locks.
        """
        checked: list[Submission] = []
        try:
            for request in requests:
                checked.append(self.check(agent, request))
        except (TypeError, ValueError) as error:
            if len(requests) > 1:
                error.args = (f"items[{len(checked)}]: {error}",)
            raise
        parts = (checked[start : start + MOST_ITEMS] for start in range(0, len(checked), MOST_ITEMS))
        return [run for part in parts for run in self.accept(part)]

    def check(self, agent: str, request: RunRequest, *, run_id: str | None = None) -> Submission:
        checked = submission(request, self.profile(agent), self.tenant, self.settings, run_id)
        checked.priority = self.shared.limits.of(self.tenant).allowed(checked.priority)
        spec, checked.user_limit = checked.state.spec, self._user_limit
        if not spec.new_session and spec.user_id:
            stored = session_runs.head(self.ledger, self.tenant, spec.session_id)
            checked.stored_owner = stored.user_id if stored else None
        return checked

    def accept(self, checked: list[Submission], *, parent_task: str | None = None) -> list[RunInfo]:
        self.broker.check_once()
        run_ids = submit(self.ledger, checked, outbox := Outbox())
        self.broker.publish(outbox, parent_task)
        Drafts.keep(self.ledger, self.broker, outbox.cut_off)  # a request may have interrupted another run
        # A request with a fingerprint may have matched an earlier run, whose status only the ledger knows.
        return [
            self.info(run_id) if each.fingerprint or run_id != each.state.spec.run_id else _pending(each)
            for each, run_id in zip(checked, run_ids, strict=True)
        ]

    def run(self, run_id: str) -> Run:
        """Raises `UnknownRun` unless the caller may see the run."""
        return reads.run(self.ledger, self.tenant, _valid_id(run_id))

    def info(self, run_id: str) -> RunInfo:
        return reads.info(self.ledger, self.tenant, _valid_id(run_id))

    def search(self, *, limit: int, before: str | None, **filters: Any) -> list[RunInfo]:
        if not can_match(filters := read_filters(filters)):
            return []
        return search.newest(self.ledger, self.tenant, limit, before and _valid_id(before), filters)

    def count_for(self, action: Action, filters: Mapping[str, Any]) -> tuple[int, str]:
        """How many runs `act_on_all` would act on now, and the `after` with which it takes in no later ones."""
        selection = Selection(self.ledger, self.tenant, action, filters)
        return sum(1 for _ in selection.find()) if can_match(filters) else 0, f"{selection.began}:"

    def keys_for(self, action: Action, filters: Mapping[str, Any], began: float, limit: int) -> list[int]:
        """The first runs that `act_on_all` would act on if it had begun at that time, for `act_on_part`'s `among`."""
        selection = Selection(self.ledger, self.tenant, action, filters, began)
        return list(islice(selection.find(), limit)) if can_match(filters) else []

    def act_on_part(
        self, action: Action, filters: Mapping[str, Any], after: str | None, among: list[int] | None = None
    ) -> Progress:
        began, last = _read_place(after) if after else (None, None)
        selection = Selection(self.ledger, self.tenant, action, filters, began)
        count, deadline = 0, time.monotonic() + PART_SECONDS
        for key in selection.find(last, among) if can_match(filters) else ():
            if run := selection.apply(key, outbox := Outbox()):
                self._publish(outbox, run.agent)
                count += 1
            if time.monotonic() >= deadline:
                return Progress(count=count, next=f"{selection.began}:{key}")
        return Progress(count=count)

    def settled(self, run_ids: list[str]) -> list[str]:
        return reads.settled_among(self.ledger, self.tenant, [_valid_id(run_id) for run_id in run_ids])

    def wait(self, run_id: str, timeout: float | None) -> RunResult:
        ending = self._ending(run_id)
        if timeout != 0:
            deque(follow(self.shared.hub, ending, timeout), maxlen=0)
        return ending.final or ending.so_far()

    async def await_(self, run_id: str, timeout: float | None) -> RunResult:
        ending = await in_turn(lambda: self._ending(run_id))
        if timeout != 0:
            async for _ in afollow(self.shared.hub, ending, timeout):
                pass
        return ending.final or await asyncio.to_thread(ending.so_far)

    def events(self, run_id: str, after: str | None) -> Generator[RunResponseEvent]:
        return follow(self.shared.hub, self._events(run_id, after))

    async def aevents(self, run_id: str, after: str | None) -> AsyncGenerator[RunResponseEvent]:
        async with aclosing(afollow(self.shared.hub, await in_turn(lambda: self._events(run_id, after)))) as events:
            async for event in events:
                yield event
                del event  # see `afollow`

    def steps(self, run_id: str) -> list[StepInfo]:
        return reads.step_infos(self.ledger, self.run(run_id))

    def usage(self, run_id: str) -> dict[str, ModelUsage]:
        return reads.usage(self.ledger, self.run(run_id))

    def export(self, run_id: str) -> dict[str, Any]:
        return export.document(self.ledger, self.run(run_id))

    def bill(self, since: datetime | None, until: datetime | None, by: UsageBy) -> list[UsageRow]:
        return usage.report(self.ledger, self.tenant, since, until, by)

    def files(self, run_id: str) -> list[FileInfo]:
        return files.listed(self.ledger, self.run(run_id))

    def file(self, run_id: str, filename: str) -> tuple[FileInfo, bytes] | None:
        run = self.run(run_id)
        return files.read(self.ledger, run, filename) if is_name(filename) else None

    def resume(self, run_id: str, tools: Answers, **options: Any) -> None:
        run = self.run(run_id)
        limits = self._limits(self.agents().get(run.agent))
        options |= {name: storable(name, options[name], limits) for name in JSON_OPTIONS if name in options}
        control.resume(self.ledger, run, tools, outbox := Outbox(), limits, self._user_limit, **options)
        self._publish(outbox, run.agent)

    def cancel(self, run_id: str) -> None:
        run = self.run(run_id)
        if run.root is not None:
            raise Conflict(f"Run {run_id} is a team member's or a child. Cancel the run at the top.")
        control.cancel(self.ledger, run.id, control.BY_CALLER, outbox := Outbox())
        self._publish(outbox, run.agent)

    def retry(self, run_id: str) -> None:
        run = self.run(run_id)
        control.retry(self.ledger, run, outbox := Outbox(), self._user_limit)
        self._publish(outbox, run.agent)

    def send(self, run_id: str, request: RunRequest) -> None:
        run = self.run(run_id)
        profile = self.agents().get(run.agent)
        if profile and profile.is_workflow and run.root is None:
            raise Conflict(f"Run {run_id} is a workflow's, which has no model to read a message. Send it a signal.")
        limits = self._limits(profile)
        limits.check_depth("the message", request.message)
        require_no_path(request)
        messages = as_correction(request.input(limits))
        control.send(self.ledger, run, messages, outbox := Outbox(), limits, self._user_limit)
        self._publish(outbox, run.agent)

    def fork(self, run_id: str, at: int, agent: str | None, request: RunRequest) -> RunInfo:
        run = self.run(run_id)
        profile = self.profile(run.agent if agent is None else agent)
        [fork] = self.accept([forking.submission(self.ledger, run, at, profile, request, self.check)])
        return fork.model_copy(update={"forked_from": run.run_id, "forked_at": at})

    def signal(self, key: str, value: Any) -> None:
        signals.send(self.ledger, self.tenant, key, signal_value(key, value, self.settings), outbox := Outbox())
        if outbox.steps:
            self._publish(outbox, stats.agents_of(self.ledger, [outbox.steps[0].run]).get(outbox.steps[0].run))

    def waiting_for(self, run_id: str) -> list[WaitInfo]:
        return reads.waiting_for(self.ledger, self.run(run_id))

    def paused_calls(self, run_id: str) -> list[ToolExecution]:
        """The calls for which the run is paused. Unlike those of its response, they have their schemas."""
        run = self.run(run_id)
        return reads.state(self.ledger, run).waiting if run.status == RunStatus.paused else []

    def agents(self) -> dict[str, Profile]:
        return directory.profiles(self.ledger)

    def sessions(self, user_id: str | None, limit: int, before: str | None) -> list[AgentSession]:
        if not all(is_name(value) for value in (user_id, before) if value is not None):
            return []
        with self.ledger.translating_outages():
            found = map(self._sessions.read, self._sessions.get_all_session_ids(user_id, limit, before))
            return [session for session in found if session]

    def session(self, session_id: str) -> AgentSession | None:
        with self.ledger.translating_outages():
            return self._sessions.read(session_id) if is_name(session_id) else None

    def summary(self, agent: str, session_id: str, user_id: str | None) -> SessionSummary | None:
        profile = self.profile(agent)
        if not is_name(session_id):
            return None
        if profile.own_storage:
            asked = Lookup(about="summary", agent=agent, tenant=self.tenant, session_id=session_id, user_id=user_id)
            return ask(self.broker, profile.queue, asked).summary
        session = session_runs.head(self.ledger, self.tenant, session_id)
        return session.summary(user_id or profile.user_id) if session else None

    def memories(self, agent: str, user_id: str | None) -> list[UserMemory]:
        profile = self.profile(agent)
        user_id = user_id or profile.user_id or DEFAULT_USER
        if not is_name(user_id):
            return []
        if profile.own_memory_db:
            asked = Lookup(about="memories", agent=agent, tenant=self.tenant, user_id=user_id)
            return ask(self.broker, profile.queue, asked).memories
        with self.ledger.translating_outages():
            return self.ledger.memories.for_tenant(self.tenant).read(user_id)

    def delete_session(self, session_id: str) -> None:
        if is_name(session_id):
            Deletion(self.ledger, self.broker, self.tenant, self.cancel).of_session(session_id)

    def forget_user(self, user_id: str) -> None:
        if is_name(user_id):
            Deletion(self.ledger, self.broker, self.tenant, self.cancel).of_user(user_id)

    def token(self, asked: TokenRequest) -> str:
        return Signer(keys.token_secret(self.ledger), self.tenant).sign(asked).token

    def set_limits(self, changes: LimitChanges) -> TenantLimits:
        self.settings.check_value("the tenant", self.tenant)
        limits = tenants.change(self.ledger, self.tenant, changes)
        self.shared.limits.expire()
        return limits

    def prune(self, older_than: float, *, all_tenants: bool = False) -> int:
        """Deletes the runs that ended over `older_than` seconds ago, and returns their number."""
        count = 0
        for run in erase.prune(self.ledger, older_than, None if all_tenants else self.tenant):
            self.broker.delete_streams([run])
            count += 1
        return count

    def close(self) -> None:
        self.ledger.close()
        self.broker.close()

    @property
    def _sessions(self) -> SqlStorage:
        return self.ledger.sessions.for_tenant(self.tenant)

    def _ending(self, run_id: str) -> ResultFollower:
        return ResultFollower(self.ledger, self.run(run_id))

    def _events(self, run_id: str, after: str | None) -> EventFollower:
        return EventFollower(self.ledger, self.run(run_id), after, self.broker)

    def _limits(self, profile: Profile | None) -> Limits:
        return (profile and profile.limits) or self.settings

    def _publish(self, outbox: Outbox, agent: str | None) -> None:
        if profile := self.agents().get(agent or ""):
            self.broker.lists = profile.lists
        self.broker.publish(outbox)
        Drafts.keep(self.ledger, self.broker, outbox.cut_off)


def _valid_id(run_id: str) -> str:
    if len(run_id) > LONGEST_NAME or not is_name(run_id):
        raise UnknownRun(f"There is no run {quoted(run_id)}.")
    return run_id


def can_match(filters: Mapping[str, Any]) -> bool:
    return all(is_name(value) for name, value in filters.items() if isinstance(value, str) and name != "text")


def _read_place(after: str) -> tuple[float, int | None]:
    """When a call of `act_on_all` began, and the key of the last run that it has dealt with."""
    if not (place := re.fullmatch(r"([0-9]{1,12}\.[0-9]+):(-?[0-8]?[0-9]{1,18})?", after)):
        raise ValueError(f"after must be the `next` of an earlier response, not {quoted(after)}.")
    return float(place[1]), int(place[2]) if place[2] else None


def _pending(checked: Submission) -> RunInfo:
    about = {name: getattr(checked.state.spec, name) for name in ("run_id", "session_id", "user_id", "created_at")}
    return RunInfo(**vars(checked.summary), **about, agent=checked.agent, status=RunStatus.pending)
