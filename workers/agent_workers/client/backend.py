"""The operations behind a client, which `direct.py` and `http.py` each implement."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import AsyncGenerator, Generator, Mapping, Sequence
from datetime import datetime
from typing import Any

from agent_core import RunResponseEvent, SessionSummary, ToolExecution, UserMemory
from agent_core.storage.session import AgentSession
from agent_core.values.usage import ModelUsage
from agent_core.values.waits import WaitInfo
from agent_workers.client.request import RunRequest
from agent_workers.client.tokens import TokenRequest
from agent_workers.client.wire import Progress
from agent_workers.ledger.bulk import Action
from agent_workers.ledger.directory import Profile
from agent_workers.views import RunInfo, RunResult, StepInfo, UsageBy, UsageRow

Answers = Sequence[ToolExecution | dict[str, Any]]


class Backend(ABC):
    """The methods block, and are thread-safe. Only `wait` and `events`, which can take long, have async forms."""

    @abstractmethod
    def submit(self, agent: str, request: RunRequest) -> RunInfo: ...

    def submit_many(self, agent: str, requests: list[RunRequest]) -> list[RunInfo]:
        return [self.submit(agent, request) for request in requests]

    @abstractmethod
    def info(self, run_id: str) -> RunInfo: ...

    @abstractmethod
    def search(self, *, limit: int, before: str | None, **filters: Any) -> list[RunInfo]:
        """Top-level runs that match all of the filters, as `read_filters` returns them, newest first."""

    def act_on_all(self, action: Action, filters: Mapping[str, Any], after: str | None = None) -> int:
        """Retries or cancels the runs that match, and returns their number."""
        count = 0
        try:
            while (part := self.act_on_part(action, filters, after)).next:
                count, after = count + part.count, part.next
        except Exception as error:
            if count:
                error.add_note(f"At least {count:,} runs had been done. It is safe to call this again.")
            raise
        return count + part.count

    @abstractmethod
    def act_on_part(self, action: Action, filters: Mapping[str, Any], after: str | None) -> Progress:
        """Does as much of `act_on_all` as fits into one request to the gateway."""

    @abstractmethod
    def settled(self, run_ids: list[str]) -> list[str]:
        """Returns the ids whose runs have ended or paused. Pass at most 500."""

    @abstractmethod
    def wait(self, run_id: str, timeout: float | None) -> RunResult:
        """Waits until the run ends or pauses. If the timeout comes first, returns the result so far."""

    @abstractmethod
    async def await_(self, run_id: str, timeout: float | None) -> RunResult: ...

    @abstractmethod
    def events(self, run_id: str, after: str | None) -> Generator[RunResponseEvent]: ...

    @abstractmethod
    def aevents(self, run_id: str, after: str | None) -> AsyncGenerator[RunResponseEvent]: ...

    @abstractmethod
    def steps(self, run_id: str) -> list[StepInfo]: ...

    @abstractmethod
    def usage(self, run_id: str) -> dict[str, ModelUsage]: ...

    @abstractmethod
    def export(self, run_id: str) -> dict[str, Any]: ...

    @abstractmethod
    def bill(self, since: datetime | None, until: datetime | None, by: UsageBy) -> list[UsageRow]: ...

    @abstractmethod
    def resume(self, run_id: str, tools: Answers, **options: Any) -> None:
        """Answers a pause. `RESUME_OPTIONS` lists the keys that `options` may have."""

    @abstractmethod
    def cancel(self, run_id: str) -> None: ...

    @abstractmethod
    def retry(self, run_id: str) -> None: ...

    @abstractmethod
    def send(self, run_id: str, request: RunRequest) -> None:
        """Sends the request's message into a run."""

    @abstractmethod
    def fork(self, run_id: str, at: int, agent: str | None, request: RunRequest) -> RunInfo:
        """Starts a run from just before a model request of this one, adding the request's message if it has one."""

    @abstractmethod
    def signal(self, key: str, value: Any) -> None: ...

    @abstractmethod
    def waiting_for(self, run_id: str) -> list[WaitInfo]: ...

    @abstractmethod
    def agents(self) -> dict[str, Profile]: ...

    @abstractmethod
    def sessions(self, user_id: str | None, limit: int, before: str | None) -> list[AgentSession]: ...

    @abstractmethod
    def session(self, session_id: str) -> AgentSession | None: ...

    @abstractmethod
    def summary(self, agent: str, session_id: str, user_id: str | None) -> SessionSummary | None: ...

    @abstractmethod
    def memories(self, agent: str, user_id: str | None) -> list[UserMemory]: ...

    @abstractmethod
    def delete_session(self, session_id: str) -> None: ...

    @abstractmethod
    def forget_user(self, user_id: str) -> None: ...

    @abstractmethod
    def token(self, asked: TokenRequest) -> str: ...

    @abstractmethod
    def close(self) -> None: ...
