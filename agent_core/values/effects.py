"""What the machine asks a driver to do."""

from __future__ import annotations

from typing import Annotated, Literal

from pydantic import Field

from agent_core.values.executions import ToolExecution
from agent_core.values.request import RunInput, RunSpec
from agent_core.values.shape import Shape

Purpose = Literal["answer", "parse", "remember", "summarise"]


class _Effect(Shape):
    id: int = 0
    """Counts up within a run. The effect's outcome carries this id."""
    delay: float = 0
    """Seconds to wait before starting. A retry is just an effect with a delay."""
    failed_listings: int | None = None
    """How often the effect couldn't begin, because an MCP server didn't list its tools."""


class Prepare(_Effect):
    """Reads the session. The first time, it also builds the opening messages."""

    kind: Literal["prepare"] = "prepare"


class CallModel(_Effect):
    kind: Literal["model"] = "model"
    purpose: Purpose = "answer"
    call_id: str | None = None
    """The `update_user_memory` call that this request serves."""
    compacts: bool | None = None
    """True: makes a cut before the answer. This is no `Purpose`, since clients of 0.1.0 refuse a new one."""
    failures: int = 0
    """How often this request has failed, on any model."""
    attempt: int = 1
    """The number of this attempt on the current model. It restarts at 1 on a fallback model."""
    retries_used: int = 0
    quick_retries_used: int = 0


class CallTool(_Effect):
    kind: Literal["tool"] = "tool"
    call_id: str
    failures: int = 0


class Delegate(_Effect):
    """Starts a child run. An existing child continues instead: with `answers` if paused, else where it stopped."""

    kind: Literal["member"] = "member"
    member: str
    call_id: str | None = None
    """None for a round of reasoning."""
    spec: RunSpec
    input: RunInput
    answers: list[ToolExecution] | None = None


class Await(_Effect):
    """Waits for a time, a signal or a child run. `Call.wait` says which.

    No worker holds it, and it lasts through a pause. It is kept in `RunState.waits`, since clients of 0.1.0 would
    refuse its kind in `pending`.
    """

    kind: Literal["await"] = "await"
    call_id: str | None = None
    """None for a reasoner that rests."""
    index: int | None = None
    """Which of the call's children. The child starts, or continues as it does for `Delegate`."""
    answers: list[ToolExecution] | None = None


class Persist(_Effect):
    """Writes the run to its session, after every pause and ending, and before a rest."""

    kind: Literal["persist"] = "persist"


Effect = Annotated[Prepare | CallModel | CallTool | Delegate | Persist, Field(discriminator="kind")]


def call_of(effect: Effect) -> str | None:
    """The id of the tool call that the effect serves."""
    return None if isinstance(effect, Prepare | Persist) else effect.call_id
