"""Submitting runs and finding them again. A caller needs none of the agent's code."""

from __future__ import annotations

import asyncio
import builtins
import time
from collections.abc import AsyncIterator, Iterable, Iterator
from typing import Any, Generic, Self, TypeVar, Unpack, get_args

from pydantic import BaseModel

from agent_core import Agent
from agent_core.local.methods import Input
from agent_core.storage.session import AgentSession
from agent_core.support.keywords import check_keywords, shows_keywords
from agent_core.values.shape import explaining
from agent_workers.client.backend import Backend
from agent_workers.client.direct import DirectBackend
from agent_workers.client.handle import AsyncRunHandle, Handle, RunHandle, checked_timeout, identify
from agent_workers.client.remote_agent import RemoteAgent
from agent_workers.client.request import RunRequest, SubmitOptions
from agent_workers.client.tokens import DEFAULT_SECONDS, TokenRequest
from agent_workers.client.wire import MOST_ITEMS
from agent_workers.errors import Unauthorized
from agent_workers.filters import RunFilters, read_filters, read_some_filters
from agent_workers.ledger.bulk import Action
from agent_workers.ledger.tenants import LimitChanges, TenantLimits
from agent_workers.settings import Settings
from agent_workers.times import When
from agent_workers.views import UsageBy, UsageRow

H = TypeVar("H", bound=Handle)

_PAGE = 500


class _Base(Generic[H]):
    """What `Client` and `AsyncClient` have in common. Both are safe to share between threads and across a fork."""

    _handle: type[H]

    def __init__(
        self,
        *,
        database_url: str | None = None,
        redis_url: str | None = None,
        tenant: str = "",
        url: str | None = None,
        api_key: str | None = None,
        settings: Settings | None = None,
    ) -> None:
        self._backend: Backend
        if url is None:
            if api_key is not None:
                raise ValueError("api_key is for the gateway, so it needs url as well.")
            self._backend = DirectBackend(settings or Settings(database_url=database_url, redis_url=redis_url), tenant)
        else:
            if database_url or redis_url or tenant or settings:
                raise ValueError("With url, give only api_key: the gateway has the servers, and a key has a tenant.")
            from agent_workers.client.http import HttpBackend

            self._backend = HttpBackend(url, api_key)

    def agent(self, agent: str | Agent) -> RemoteAgent:
        """Returns a stand-in that is used like the `Agent`, but runs on workers."""
        return RemoteAgent(self._backend, *identify(agent))

    def _submit(self, agent: str | Agent, message: Any, options: SubmitOptions) -> H:
        name, response_model = identify(agent)
        info = self._backend.submit(name, RunRequest.of(message, options).with_files_read())
        return self._handle(self._backend, info, response_model)

    def _submit_many(self, agent: str | Agent, items: Iterable[Any], options: SubmitOptions) -> builtins.list[H]:
        name, response_model = identify(agent)
        if isinstance(items, str | dict | BaseModel):
            raise TypeError("submit_many takes a list of messages, not one.")
        requests = [_request(item, options).with_files_read() for item in items]
        return [self._handle(self._backend, info, response_model) for info in self._backend.submit_many(name, requests)]

    def _get(self, run_id: str) -> H:
        return self._handle(self._backend, self._backend.info(_require_text("run_id", run_id)))

    def _list(self, limit: int, before: str | None, filters: RunFilters) -> builtins.list[H]:
        named, response_model = _by_name("list", filters)
        page: dict[str, Any] = {"limit": _checked_limit(limit), **_require_texts(before=before)}
        found = self._backend.search(**page, **read_filters(named))
        return [self._handle(self._backend, info, response_model) for info in found]

    def _act_on_all(self, action: Action, filters: RunFilters) -> int:
        named, _ = _by_name(f"{action}_all", filters)
        return self._backend.act_on_all(action, read_some_filters(named))

    def _usage(self, since: When | None, until: When | None, by: UsageBy) -> builtins.list[UsageRow]:
        if by not in get_args(UsageBy):
            raise ValueError(f"by must be one of {', '.join(get_args(UsageBy))}, not {by!r}.")
        period = read_filters({"since": since, "until": until})
        return self._backend.bill(period.get("since"), period.get("until"), by)

    def _list_sessions(self, user_id: str | None, limit: int, before: str | None) -> builtins.list[AgentSession]:
        return self._backend.sessions(limit=_checked_limit(limit), **_require_texts(user_id=user_id, before=before))

    def _token(self, user_id: str, agents: Iterable[str | Agent], seconds: float, can_approve: bool) -> str:
        if isinstance(agents, str | Agent):
            raise TypeError("agents must be a list of agents, not one.")
        names, user_id = [identify(agent)[0] for agent in agents], _require_text("user_id", user_id)
        with explaining():
            asked = TokenRequest(user_id=user_id, agents=names, seconds=seconds, can_approve=can_approve)
        return self._backend.token(asked)

    def _set_limits(self, changes: LimitChanges) -> TenantLimits:
        check_keywords("set_limits", changes, LimitChanges)
        if not isinstance(self._backend, DirectBackend):
            raise Unauthorized("No API key may set limits. Use a direct client, or `agent-workers tenants set`.")
        return self._backend.set_limits(changes)

    def _polls(self, handles: Iterable[H], timeout: float | None) -> Iterator[tuple[builtins.list[H], float]]:
        """Yields, after each poll, the handles whose runs have ended or paused, and the seconds to sleep."""
        left: dict[str, builtins.list[H]] = {}
        for handle in handles:
            left.setdefault(handle.run_id, []).append(handle)
        timeout = checked_timeout(timeout)
        deadline = None if timeout is None else time.monotonic() + timeout
        while left:
            began, ids = time.monotonic(), builtins.list(left)
            pages = (ids[start : start + _PAGE] for start in range(0, len(ids), _PAGE))
            done = [run_id for page in pages for run_id in self._backend.settled(page)]
            delay = max(0.05, 5 * (time.monotonic() - began))  # so that polling takes at most a sixth of the time
            settled = [handle for run_id in done for handle in left.pop(run_id)]
            if deadline is not None:
                delay = min(delay, max(0, deadline - time.monotonic()))
            yield settled, delay if left else 0
            if left and deadline is not None and began > deadline:
                raise TimeoutError(f"{len(left)} runs are unfinished after {timeout:g} s. They go on.")


class Client(_Base[RunHandle]):
    """Submits and follows runs. It talks to the ledger and Redis directly, or to the gateway if given `url`."""

    _handle = RunHandle

    def submit(self, agent: str | Agent, message: Input = None, **options: Unpack[SubmitOptions]) -> RunHandle:
        """Submits a run, and returns once it is in the ledger. The options are those of `SubmitOptions`."""
        return self._submit(agent, message, options)

    def submit_many(
        self, agent: str | Agent, items: Iterable[Input], **options: Unpack[SubmitOptions]
    ) -> builtins.list[RunHandle]:
        """Submits a run for each item, which is a message or a `RunRequest`. Returns handles in the same order."""
        return self._submit_many(agent, items, options)

    def as_completed(self, handles: Iterable[RunHandle], timeout: float | None = None) -> Iterator[RunHandle]:
        """Yields each handle when its run ends or pauses."""
        for settled, delay in self._polls(handles, timeout):
            yield from settled
            time.sleep(delay)

    def signal(self, key: str, value: Any = None) -> None:
        """Wakes all who wait for the key, now or in the next seven days. Another value for it is a `Conflict`."""
        self._backend.signal(key, value)

    def get(self, run_id: str) -> RunHandle:
        return self._get(run_id)

    @shows_keywords(RunFilters.__annotations__)
    def list(
        self, *, limit: int = 50, before: str | None = None, **filters: Unpack[RunFilters]
    ) -> builtins.list[RunHandle]:
        """Lists top-level runs, newest first. For the next page, pass the last run's id as `before`."""
        return self._list(limit, before, filters)

    @shows_keywords(RunFilters.__annotations__)
    def retry_all(self, **filters: Unpack[RunFilters]) -> int:
        """Retries the failed runs that match the filters of `list`, oldest first, and returns their number."""
        return self._act_on_all("retry", filters)

    @shows_keywords(RunFilters.__annotations__)
    def cancel_all(self, **filters: Unpack[RunFilters]) -> int:
        """Cancels the unfinished runs that match the filters of `list`, and returns their number."""
        return self._act_on_all("cancel", filters)

    def usage(
        self, *, since: When | None = None, until: When | None = None, by: UsageBy = "agent"
    ) -> builtins.list[UsageRow]:
        """The tenant's runs, tokens and cost from `since` up to `until`, by agent, user, model, tag or day."""
        return self._usage(since, until, by)

    def list_sessions(
        self, *, user_id: str | None = None, limit: int = 50, before: str | None = None
    ) -> builtins.list[AgentSession]:
        """The sessions in the ledger's database, most recently used first. To page, pass a session id as `before`."""
        return self._list_sessions(user_id, limit, before)

    def get_session(self, session_id: str) -> AgentSession | None:
        return self._backend.session(_require_text("session_id", session_id))

    def delete_session(self, session_id: str) -> None:
        """Cancels the session's active runs, then deletes it with its runs, messages and media."""
        self._backend.delete_session(_require_text("session_id", session_id))

    def forget_user(self, user_id: str) -> None:
        """Deletes the user's sessions and memories. The usage keeps their amounts, without the name."""
        self._backend.forget_user(_require_text("user_id", user_id))

    def token(
        self,
        *,
        user_id: str,
        agents: Iterable[str | Agent],
        seconds: float = DEFAULT_SECONDS,
        can_approve: bool = False,
    ) -> str:
        """A token with which a browser starts and reads this user's runs of these agents, for at most a day."""
        return self._token(user_id, agents, seconds, can_approve)

    @shows_keywords(LimitChanges.__annotations__)
    def set_limits(self, **changes: Unpack[LimitChanges]) -> TenantLimits:
        """Changes these limits of the client's tenant, and returns all of them. None restores a limit's default."""
        return self._set_limits(changes)

    def close(self) -> None:
        self._backend.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class AsyncClient(_Base[AsyncRunHandle]):
    """The async form of `Client`. Waiting for results and events doesn't occupy a thread."""

    _handle = AsyncRunHandle

    async def submit(
        self, agent: str | Agent, message: Input = None, **options: Unpack[SubmitOptions]
    ) -> AsyncRunHandle:
        return await asyncio.to_thread(self._submit, agent, message, options)

    async def submit_many(
        self, agent: str | Agent, items: Iterable[Input], **options: Unpack[SubmitOptions]
    ) -> builtins.list[AsyncRunHandle]:
        return await asyncio.to_thread(self._submit_many, agent, items, options)

    async def as_completed(
        self, handles: Iterable[AsyncRunHandle], timeout: float | None = None
    ) -> AsyncIterator[AsyncRunHandle]:
        polls = self._polls(handles, timeout)
        while found := await asyncio.to_thread(next, polls, None):
            for handle in found[0]:
                yield handle
            await asyncio.sleep(found[1])

    async def signal(self, key: str, value: Any = None) -> None:
        await asyncio.to_thread(self._backend.signal, key, value)

    async def get(self, run_id: str) -> AsyncRunHandle:
        return await asyncio.to_thread(self._get, run_id)

    @shows_keywords(RunFilters.__annotations__)
    async def list(
        self, *, limit: int = 50, before: str | None = None, **filters: Unpack[RunFilters]
    ) -> builtins.list[AsyncRunHandle]:
        return await asyncio.to_thread(self._list, limit, before, filters)

    @shows_keywords(RunFilters.__annotations__)
    async def retry_all(self, **filters: Unpack[RunFilters]) -> int:
        return await asyncio.to_thread(self._act_on_all, "retry", filters)

    @shows_keywords(RunFilters.__annotations__)
    async def cancel_all(self, **filters: Unpack[RunFilters]) -> int:
        return await asyncio.to_thread(self._act_on_all, "cancel", filters)

    async def usage(
        self, *, since: When | None = None, until: When | None = None, by: UsageBy = "agent"
    ) -> builtins.list[UsageRow]:
        return await asyncio.to_thread(self._usage, since, until, by)

    async def list_sessions(
        self, *, user_id: str | None = None, limit: int = 50, before: str | None = None
    ) -> builtins.list[AgentSession]:
        return await asyncio.to_thread(self._list_sessions, user_id, limit, before)

    async def get_session(self, session_id: str) -> AgentSession | None:
        return await asyncio.to_thread(self._backend.session, _require_text("session_id", session_id))

    async def delete_session(self, session_id: str) -> None:
        await asyncio.to_thread(self._backend.delete_session, _require_text("session_id", session_id))

    async def forget_user(self, user_id: str) -> None:
        await asyncio.to_thread(self._backend.forget_user, _require_text("user_id", user_id))

    async def token(
        self,
        *,
        user_id: str,
        agents: Iterable[str | Agent],
        seconds: float = DEFAULT_SECONDS,
        can_approve: bool = False,
    ) -> str:
        return await asyncio.to_thread(self._token, user_id, agents, seconds, can_approve)

    @shows_keywords(LimitChanges.__annotations__)
    async def set_limits(self, **changes: Unpack[LimitChanges]) -> TenantLimits:
        return await asyncio.to_thread(self._set_limits, changes)

    async def close(self) -> None:
        await asyncio.to_thread(self._backend.close)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()


def _by_name(method: str, filters: RunFilters) -> tuple[dict[str, Any], Any]:
    """The filters with an `Agent` reduced to its name, and that agent's `response_model`."""
    check_keywords(method, filters, RunFilters)
    name, response_model = (None, None) if (agent := filters.get("agent")) is None else identify(agent)
    return {**filters, "agent": name}, response_model


def _request(item: Any, options: SubmitOptions) -> RunRequest:
    """Builds the request for one item of `submit_many`. The item's own options override the call's."""
    if not isinstance(item, RunRequest):
        return RunRequest.of(item, options)
    own = {name: getattr(item, name) for name in item.model_fields_set - {"message"}}
    return RunRequest.of(item.message, {**options, **own})


def _checked_limit(limit: int) -> int:
    if not 1 <= limit <= MOST_ITEMS:
        raise ValueError(f"limit must be from 1 to {MOST_ITEMS}. Use before= for further pages.")
    return limit


def _require_text(name: str, value: str) -> str:
    """Raises TypeError, naming the argument, unless it is text. Callers often keep their ids as numbers or UUIDs."""
    if not isinstance(value, str):
        raise TypeError(f"{name} must be text, not {type(value).__name__}.")
    return value


def _require_texts(**values: Any) -> dict[str, str | None]:
    return {name: None if value is None else _require_text(name, value) for name, value in values.items()}
