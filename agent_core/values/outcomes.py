"""What a driver tells the machine: how an effect went, or what a caller wants."""

from __future__ import annotations

from typing import Annotated, Any, Literal

from pydantic import Field, NonNegativeInt

from agent_core.values.events import RunResponseEvent
from agent_core.values.exact import Exact, UserData
from agent_core.values.executions import ToolExecution
from agent_core.values.failure import Failure
from agent_core.values.files import Attachment
from agent_core.values.memories import SessionSummary
from agent_core.values.memory_edits import MemoryEdit
from agent_core.values.messages import Message
from agent_core.values.records import Cut, Spent, Structured
from agent_core.values.request import StateChanges
from agent_core.values.response import References, RunStatus
from agent_core.values.shape import Shape
from agent_core.values.state import Call, Span, Wait
from agent_core.values.usage import Bill
from agent_core.values.waits import WaitInfo


class Result(Shape):
    """The outcome of the pending effect whose id is `effect`."""

    effect: int


class Prepared(Result, Exact):
    kind: Literal["prepared"] = "prepared"
    stored_state: UserData
    changes: StateChanges
    context: UserData = {}
    extra_data: UserData | None = None
    messages: list[Message] = []
    references: list[References] = []
    span: Span | None = None
    call: Call | None = None
    """For a workflow, the call of its function."""


class ModelReplied(Result):
    kind: Literal["replied"] = "replied"
    message: Message
    spent: Spent
    finish_reason: Literal["stop", "length", "tool_calls"] = "stop"
    reasoning: str | None = None
    calls: list[Call] = []
    structured: Structured | None = None
    memory_edits: list[MemoryEdit] = []
    summary: SessionSummary | None = None
    pieces: list[str] | None = None
    """The text as it was streamed, if the agent keeps content events."""


class ModelFailed(Result):
    kind: Literal["model_failed"] = "model_failed"
    failure: Failure
    spent: Spent | None = None
    """Set if there was a reply that didn't fit its schema, since those tokens were still paid for."""
    ceiling: int | None = None
    """Set if the request was refused as too long, and a cut can help: the new ceiling for `Cuts`."""
    blames_order: bool = False
    """The request had a user message straight after a tool's result, and may have been refused for that."""
    blames_media: bool = False
    """The request had images from tools or media from a leader, and may have been refused for them."""


class Overflowed(Result):
    """The request wasn't sent, because it needs a cut first."""

    kind: Literal["overflowed"] = "overflowed"


class Compacted(Result):
    kind: Literal["compacted"] = "compacted"
    cut: Cut | None = None
    spent: Spent | None = None
    """Set if a model wrote a summary."""
    hides_results: bool = False
    unfinished: bool = False
    """There were more turns to summarise than the model could take at once."""


class ToolReturned(Result):
    kind: Literal["returned"] = "returned"
    result: str
    error: bool = False
    retryable: bool = False
    bad_arguments: bool = False
    stop: bool = False
    messages: list[Message] = []
    files: list[Attachment] = []
    seconds: float | None = None
    pieces: list[str] | None = None
    """A generator's text as it was streamed, if the agent keeps content events."""
    changes: StateChanges | None = None
    references: list[References] = []
    failure: Failure | None = None
    """What a workflow's function raised."""
    failed_steps: list[str] = []
    """The memos of the steps whose `StepFailed` the tool didn't catch. A retry runs those steps again."""


class Suspended(Result):
    """The tool has unwound, because it must wait."""

    kind: Literal["suspended"] = "suspended"
    wait: Wait
    inputs: list[dict[str, Any]] = []
    """The `RunInput` of each child."""


class Woke(Result):
    """The time of a wait is up, or its signal has come."""

    kind: Literal["woke"] = "woke"
    signalled: bool = False
    value: Any = None


class Superseded(Result):
    """The request wasn't sent, because a message for the model has come since it was planned."""

    kind: Literal["superseded"] = "superseded"


class ToolChanged(Result):
    """The tool wasn't called: a deploy has made its options stricter, or it can't take the values of an answer."""

    kind: Literal["tool_changed"] = "tool_changed"
    paused: ToolExecution | None = None
    """The call to show to a person, if the tool now needs an answer that the call lacks."""
    at_most_once: bool = False
    interrupted: bool = False
    """An earlier attempt at this effect was begun, on a worker that was lost."""


class Delegated(Result):
    """The child run has ended or paused. Or it rests (RUNNING), or is a member that wants to wake (PENDING)."""

    kind: Literal["delegated"] = "delegated"
    status: RunStatus
    content: Any = None
    cut_off: bool | None = None
    problem: str | None = None
    waiting: list[ToolExecution] = []
    tokens: int = 0
    bill: Bill | None = None
    tool_calls: int = 0
    spent: list[Spent] = []
    files: list[Attachment] = []
    """All of a member's files so far."""
    changes: StateChanges | None = None
    waits: list[WaitInfo] = []
    response: dict[str, Any] | None = None
    """For the tool that started the child."""


class Persisted(Result):
    kind: Literal["persisted"] = "persisted"
    last_event: RunResponseEvent
    files: list[Attachment] = []
    """A member's files, for its leader."""
    response: dict[str, Any] | None = None
    """The response of a run that a tool started, once it has ended."""


class Failed(Result):
    """Performing the effect raised something that isn't the model's or the tool's failure."""

    kind: Literal["failed"] = "failed"
    failure: Failure


class AskedMore(Shape):
    """A paused child has more calls that await a person, since its own children have gone on. No effect awaits this."""

    kind: Literal["asked_more"] = "asked_more"
    run_id: str
    waiting: list[ToolExecution]


class Command(Shape):
    """An outcome that comes from outside the run: from a caller, the run's leader or a timeout."""

    replaces: int | None = None
    """The state's `last_effect`, if the driver has already accepted the command and dropped the run's work for it.

    The command then applies in any status, but only once, since applying it issues a new effect.
    """


class Resume(Command):
    kind: Literal["resume"] = "resume"
    answers: list[ToolExecution]
    keeps_waits: bool = False
    """The driver still has the run's waits. A client of 0.1.0 drops them, and so does a snapshot."""
    # The other fields are options for the rest of the run. None leaves one as it is.
    stream: bool | None = None
    stream_intermediate_steps: bool | None = None
    retries: NonNegativeInt | None = None
    knowledge_filters: dict[str, Any] | None = None


class Retry(Command):
    kind: Literal["retry"] = "retry"
    # For a tool's child, what is now left of its parent's budgets. None leaves one as it is.
    token_budget: int | None = None
    cost_budget: float | None = None


class Halt(Command):
    """Fails the run if there is a `failure`, else cancels it."""

    kind: Literal["halt"] = "halt"
    failure: Failure | None = None
    reason: str | None = None
    unbegun: list[int] = []
    """Pending effects that no worker had claimed. A retry may start these even if they are `at_most_once`."""


Outcome = Annotated[
    Prepared
    | ModelReplied
    | ModelFailed
    | Overflowed
    | Compacted
    | ToolReturned
    | Suspended
    | Woke
    | Superseded
    | ToolChanged
    | Delegated
    | Persisted
    | Failed
    | AskedMore
    | Resume
    | Retry
    | Halt,
    Field(discriminator="kind"),
]
