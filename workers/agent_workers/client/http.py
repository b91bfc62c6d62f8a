"""The backend that talks to the gateway."""

from __future__ import annotations

import json
import time
from collections.abc import AsyncGenerator, Generator, Iterator, Mapping
from contextlib import suppress
from datetime import datetime
from typing import Any
from urllib.parse import quote

from pydantic import BaseModel
from pydantic_core import to_jsonable_python

from agent_core import RunResponseEvent, SessionSummary, UserMemory
from agent_core.storage.session import AgentSession
from agent_core.support.ids import new_id
from agent_core.tools.readable import text_of
from agent_core.values.limits import DEFAULT_LIMITS
from agent_core.values.options import check_name, is_name
from agent_core.values.python_types import warn_once
from agent_core.values.shape import as_json, clean, is_plain_json, require_json
from agent_core.values.usage import ModelUsage
from agent_core.values.waits import WaitInfo
from agent_workers.client.backend import Answers, Backend
from agent_workers.client.connection import WAIT_RETRY_SECONDS, Connection, NotFound
from agent_workers.client.request import JSON_OPTIONS, RunRequest
from agent_workers.client.tokens import Token, TokenRequest
from agent_workers.client.wire import Progress, RunReport
from agent_workers.ledger.bulk import Action
from agent_workers.ledger.directory import Profile
from agent_workers.views import RunInfo, RunResult, StepInfo, UsageBy, UsageRow

_POLL_SECONDS = 25
"""The length of one long poll. Many proxies give up on a response after 30 s."""
_FIRST_RESUME_FIELDS = {"tools", "stream", "retries", "knowledge_filters"}
"""The only fields of a resume that a gateway of 0.1.0 accepts.

If such a gateway refuses the others during a deploy, we resume without them, so that the run can go on.
"""
_LATER_FIELDS = ("question", "expires_at")
"""The fields of an answer that a gateway of 0.1.0 refuses, even when they are null."""
_BATCH_ITEMS, _BATCH_BYTES = 250, 1_000_000


class HttpBackend(Backend):
    def __init__(self, url: str, api_key: str | None) -> None:
        self._gateway = Connection(url, api_key)

    def submit(self, agent: str, request: RunRequest) -> RunInfo:
        return RunInfo.from_dict(self._post("runs", {"agent": agent, **_repeatable(request)}))

    def submit_many(self, agent: str, requests: list[RunRequest]) -> list[RunInfo]:
        runs: list[RunInfo] = []
        for items in _batches(requests):
            try:
                runs += map(RunInfo.from_dict, self._post("runs/batch", {"agent": agent, "items": items})["items"])
            except Exception as error:
                if runs:
                    error.add_note(
                        f"The first {len(runs):,} items were accepted. The indexes in this error start after them."
                    )
                raise
        return runs

    def info(self, run_id: str) -> RunInfo:
        return RunInfo.from_dict(self._get(f"runs/{_segment(run_id)}/info"))

    def search(self, *, limit: int, before: str | None, **filters: Any) -> list[RunInfo]:
        found = self._get("runs", limit=limit, before=before, **filters)
        return [RunInfo.from_dict(item) for item in found["items"]]

    def act_on_part(self, action: Action, filters: Mapping[str, Any], after: str | None) -> Progress:
        body = to_jsonable_python(clean({**filters, "after": after}))
        # Only `after` says when the call began. Without it, a repeat would retry the runs that have failed again.
        return Progress.from_dict(self._post(f"runs/{action}", body, repeatable=bool(after) or action == "cancel"))

    def settled(self, run_ids: list[str]) -> list[str]:
        return list(self._post("runs/settled", {"run_ids": run_ids}, retry_seconds=WAIT_RETRY_SECONDS)["run_ids"])

    def wait(self, run_id: str, timeout: float | None) -> RunResult:
        for poll in _polls(timeout):
            result = RunReport.from_dict(self._gateway.call("GET", f"runs/{_segment(run_id)}", **poll)).result()
            if result.is_settled:
                break
        return result

    async def await_(self, run_id: str, timeout: float | None) -> RunResult:
        for poll in _polls(timeout):
            result = RunReport.from_dict(await self._gateway.aget(f"runs/{_segment(run_id)}", **poll)).result()
            if result.is_settled:
                break
        return result

    def events(self, run_id: str, after: str | None) -> Generator[RunResponseEvent]:
        return self._gateway.events(f"runs/{_segment(run_id)}/events", after)

    def aevents(self, run_id: str, after: str | None) -> AsyncGenerator[RunResponseEvent]:
        return self._gateway.aevents(f"runs/{_segment(run_id)}/events", after)

    def steps(self, run_id: str) -> list[StepInfo]:
        return [StepInfo.from_dict(item) for item in self._get(f"runs/{_segment(run_id)}/steps")["items"]]

    def usage(self, run_id: str) -> dict[str, ModelUsage]:
        found = self._get(f"runs/{_segment(run_id)}/usage")
        return {model: ModelUsage.from_dict(used) for model, used in found.items()}

    def export(self, run_id: str) -> dict[str, Any]:
        return dict(self._get(f"runs/{_segment(run_id)}/export"))

    def bill(self, since: datetime | None, until: datetime | None, by: UsageBy) -> list[UsageRow]:
        found = self._get("usage", since=since, until=until, by=by)
        return [UsageRow.from_dict(item) for item in found["items"]]

    def resume(self, run_id: str, tools: Answers, **options: Any) -> None:
        try:
            body = {"tools": [_answer(tool) for tool in tools], **clean(options)}
        except (RecursionError, ValueError):
            DEFAULT_LIMITS.check_depth("the answers", [list(tools), options])
            raise
        path = f"runs/{_segment(run_id)}/resume"
        try:
            self._post(path, body, repeatable=False)
        except ValueError as refusal:
            if "Extra inputs are not permitted" not in str(refusal) or body.keys() <= _FIRST_RESUME_FIELDS:
                raise
            self._post(path, {name: body[name] for name in body.keys() & _FIRST_RESUME_FIELDS}, repeatable=False)

    def cancel(self, run_id: str) -> None:
        self._gateway.call("POST", f"runs/{_segment(run_id)}/cancel")

    def retry(self, run_id: str) -> None:
        self._gateway.call("POST", f"runs/{_segment(run_id)}/retry", repeatable=False)

    def send(self, run_id: str, request: RunRequest) -> None:
        self._post(
            f"runs/{_segment(run_id)}/messages", {"message": _repeatable(request).get("message")}, repeatable=False
        )

    def fork(self, run_id: str, at: int, agent: str | None, request: RunRequest) -> RunInfo:
        # The gateway refuses whatever else `at` is, and gives the run's range.
        body = {"at": at if type(at) is int else None, "agent": agent, "message": _repeatable(request).get("message")}
        return RunInfo.from_dict(self._post(f"runs/{_segment(run_id)}/fork", body, repeatable=False))

    def signal(self, key: str, value: Any) -> None:
        check_name("A signal's key", key)
        self._post("signals", {"key": key, "value": as_json("A signal's value", value)})

    def waiting_for(self, run_id: str) -> list[WaitInfo]:
        return [WaitInfo.from_dict(item) for item in self._get(f"runs/{_segment(run_id)}/waits")["items"]]

    def agents(self) -> dict[str, Profile]:
        """The agents' profiles, without queues or limits, since the gateway doesn't reveal those."""
        return {item["name"]: Profile(**item, queue="") for item in self._get("agents")["items"]}

    def sessions(self, user_id: str | None, limit: int, before: str | None) -> list[AgentSession]:
        found = self._get("sessions", user_id=user_id, limit=limit, before=before)
        return [AgentSession.from_dict(item) for item in found["items"]]

    def session(self, session_id: str) -> AgentSession | None:
        with suppress(NotFound):
            return AgentSession.from_dict(self._get(f"sessions/{_segment(session_id)}"))
        return None

    def summary(self, agent: str, session_id: str, user_id: str | None) -> SessionSummary | None:
        with suppress(NotFound):
            path = f"sessions/{_segment(session_id)}/summary"
            return SessionSummary.from_dict(self._get(path, agent=agent, user_id=user_id))
        return None

    def memories(self, agent: str, user_id: str | None) -> list[UserMemory]:
        found = self._get(f"agents/{_segment(agent)}/memories", user_id=user_id)
        return [UserMemory.from_dict(item) for item in found["items"]]

    def delete_session(self, session_id: str) -> None:
        with suppress(NotFound):
            self._gateway.call("DELETE", f"sessions/{_segment(session_id)}")

    def forget_user(self, user_id: str) -> None:
        self._gateway.call("DELETE", f"users/{_segment(user_id)}")

    def token(self, asked: TokenRequest) -> str:
        return Token.from_dict(self._post("tokens", asked.to_dict())).token

    def close(self) -> None:
        self._gateway.close()

    def _get(self, path: str, **params: str | int | datetime | None) -> Any:
        given = {name: value for name, value in params.items() if value is not None}
        return self._gateway.call("GET", path, params=to_jsonable_python(clean(given)))

    def _post(self, path: str, body: dict[str, Any], **options: Any) -> Any:
        return self._gateway.call("POST", path, content=json.dumps(clean(body), ensure_ascii=False), **options)


def _repeatable(request: RunRequest) -> dict[str, Any]:
    """The request as JSON. Without an idempotency key it gets a run id, so that sending it twice starts one run."""
    try:
        for name in JSON_OPTIONS:
            require_json(name, getattr(request, name) or {})
        for key in (key for key, value in (request.context or {}).items() if not is_plain_json(value)):
            warn_once(f"context[{key!r}] is sent as plain JSON, which changes its types. Convert it yourself.")
        body = request.model_copy(update=clean(dict(request))).to_dict()
    except (RecursionError, TypeError, ValueError):
        DEFAULT_LIMITS.check_depth("the request", dict(request))
        raise
    return body if request.idempotency_key else {"run_id": new_id(), **body}


def _batches(requests: list[RunRequest]) -> list[list[dict[str, Any]]]:
    batches: list[list[dict[str, Any]]] = []
    room = 0
    for item in map(_repeatable, requests):
        size = len(json.dumps(item))
        if size > room or len(batches[-1]) == _BATCH_ITEMS:
            batches.append([])
            room = _BATCH_BYTES
        batches[-1].append(item)
        room -= size
    return batches


def _answer(tool: BaseModel | dict[str, Any]) -> Any:
    """An answered call as JSON. Its result becomes text, since the caller may have set any value."""
    fields = {name: value for name, value in dict(tool).items() if value is not None or name not in _LATER_FIELDS}
    for name in ("metrics", "parameters", "answer_error"):  # no part of an answer, and a gateway of 0.1.0 refuses them
        fields.pop(name, None)
    result = None if fields.get("result") is None else text_of(fields["result"])
    return to_jsonable_python(clean(fields | {"result": result}))


def _polls(timeout: float | None) -> Iterator[dict[str, Any]]:
    """Yields the options for each long poll until the time is up, and always for at least one."""
    deadline = float("inf") if timeout is None else time.monotonic() + timeout
    while True:
        left = max(0.0, deadline - time.monotonic())
        yield {"params": {"wait": min(left, _POLL_SECONDS)}, "retry_seconds": min(max(left, 1), WAIT_RETRY_SECONDS)}
        if time.monotonic() >= deadline:
            return


def _segment(name: str) -> str:
    """A name as one segment of a URL's path.

    Dots are escaped, since `..` would lead to another route. Text that can't be an id becomes NUL, which matches no run
    or session.
    """
    return quote(name, safe="").replace(".", "%2E") if is_name(name) else "%00"
