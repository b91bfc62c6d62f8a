"""Everything that a run needs in order to go on.

The transcript isn't part of it, so a late step of a long run costs no more than an early one.
"""

from __future__ import annotations

from functools import cached_property
from typing import Any, Literal

from agent_core.errors import Conflict
from agent_core.values.effects import Await, Effect, Prepare
from agent_core.values.exact import Exact, UserData
from agent_core.values.executions import ToolExecution
from agent_core.values.failure import Failure
from agent_core.values.files import FileInfo
from agent_core.values.gate import Gate
from agent_core.values.memories import SessionSummary
from agent_core.values.memory_edits import MemoryEdit
from agent_core.values.messages import Message
from agent_core.values.reasoning import ReasoningStep
from agent_core.values.records import Spent
from agent_core.values.request import RunInput, RunSpec, StateChanges
from agent_core.values.response import RunStatus
from agent_core.values.shape import Shape
from agent_core.values.usage import Bill, ModelUsage
from agent_core.values.waits import WaitInfo

Phase = Literal["reason", "answer", "tools", "parse", "remember", "summarise", "done"]


class Backoff(Shape):
    retries: int
    delay: float
    exponential: bool


class Child(Shape):
    """A member, a reasoner or a tool's child, with what it has reported so far."""

    run_id: str
    tokens: int = 0
    """The tokens that the child has used so far. They are already counted in the parent's."""
    bill: Bill | None = None
    """What those tokens cost."""
    waiting: list[ToolExecution] = []
    """While the child is paused, its calls that await a person."""
    answers: list[ToolExecution] | None = None
    files: list[FileInfo] | None = None
    """The child's files that the parent has taken over, under the parent's names for them."""
    waits: list[WaitInfo] | None = None
    """While a member rests, what it waits for."""


class Fan(Exact):
    """The child runs of one `run` or `map`. Their inputs and responses are memos, so this stays small."""

    count: int
    concurrency: int
    options: UserData = {}
    """Fields for each child's `RunSpec`."""
    started: int = 0
    finished: int = 0
    reported: dict[int, Child] = {}
    """The unfinished children that have reported before, as a paused one has."""
    held: list[int] = []
    """The children that failed as the run's budget ran out. They go on if it is retried."""


class Wait(Shape):
    """What a tool unwound for. Once it is over, the tool is entered again."""

    kind: Literal["sleep", "signal", "confirm", "child"]
    name: str
    """The name of the memo that will hold its result."""
    about: str = ""
    """The signal's key, the question, or the name of the children's agent."""
    until: float | None = None
    question: ToolExecution | None = None
    fan: Fan | None = None


class Call(Shape):
    """A tool call of the latest reply, with its tool's options as they stood then."""

    tool: ToolExecution
    status: Literal["new", "running", "waiting", "done"] = "new"
    announced: bool = False
    refusal: str | None = None
    """Why the call can't be run, if it can't."""
    member: str | None = None
    """The team member that gets the task, if the call is a handoff."""
    child: Child | None = None
    attachments: Message | None = None
    """Holds the user's media, which go with that task."""
    edits_memory: bool = False
    serial: bool = False
    show: bool = False
    stop: bool = False
    shown: str | None = None
    live: bool | None = None
    """The result is shown as it comes, and not once all of the reply's calls are done."""
    at_most_once: bool = False
    backoff: Backoff | None = None
    queue: str | None = None
    gate: Gate | None = None
    is_workflow: bool | None = None
    """The call is of a workflow's function, so its result is the run's content, and its failure the run's."""
    wait: Wait | None = None
    """The status stays "running" meanwhile, since clients of 0.1.0 know no other that fits."""
    failures: int | None = None
    """How often the call had failed when it last began to wait."""
    has_begun: bool | None = None
    """It was entered in a step that `abandoned` doesn't list: one that ended in a wait, or that failed the run."""
    abandoned: list[int] | None = None
    """The effects that it had when the run was stopped. Like `has_begun`, this is only shown, so 0.1.0 may drop it."""
    edited_from: dict[str, Any] | None = None
    """The model's arguments, once a person has given others."""

    @property
    def is_at_work(self) -> bool:
        """Whether the call has an effect in `pending`."""
        return self.status == "running" and self.wait is None and not (self.child and self.child.waits is not None)


class Reasoning(Shape):
    question: list[Message]
    steps: list[ReasoningStep] = []
    rounds: int = 0
    child: Child | None = None


class Cuts(Shape):
    """What a run remembers once a request has been too long."""

    due: bool = False
    """A cut must come before the next request."""
    ceilings: dict[str, int] = {}
    """The tokens that a request may have beyond the messages that always stay, by each model that has refused one."""
    summary_ceiling: int | None = None
    """The tokens to stay under for the model that summarises, if it has refused a request."""
    hides_results: bool = False
    """A cut has hidden some of a tool's result, so the model is offered `read_result`."""


class Span(Shape):
    """The trace span that is open from Prepare to Persist, which may be in different processes."""

    context: dict[str, str]
    parent: dict[str, str]
    started_ns: int


class RunState(Exact):
    version: Literal[1] = 1
    spec: RunSpec
    input: RunInput | None = None
    status: RunStatus = RunStatus.running
    """A status other than running is final only once `pending` is empty. Until then, Persist is under way."""
    phase: Phase = "answer"
    pending: dict[int, Effect] = {}
    waits: dict[int, Await] | None = None
    """None until the run has a wait, an expiry or a workflow's call. They are kept when it fails, for a retry."""
    resting: bool | None = None
    """Only waits remain. The run is stored, and holds neither its session nor its clock until it wakes."""
    last_effect: int = 0

    agent_id: str | None = None
    agent_name: str | None = None
    model: str | None = None
    model_provider: str | None = None
    fallback: int = 0
    """Which model answers: 0 for the agent's own, 1 for the first of `fallback_models`, and so on."""
    span: Span | None = None

    session_state: UserData = {}
    unsaved_keys: list[str] = []
    stale: bool = False
    """Other runs may have used the session since this one read it."""
    context: UserData = {}
    """The values that the context's functions returned, if they are JSON."""
    extra_data: UserData | None = None
    """The session's `extra_data`, as it was stored."""

    calls: list[Call] = []
    stopping: bool = False
    """The run ends after these calls."""
    cut_off: bool | None = None
    """The token limit cut the answer short."""
    needs_gap: bool | None = None
    """The content ends in a reply's text with no white space, so the next text must be set apart from it."""
    model_has_reasoned: bool | None = None
    """A reply has had reasoning of its own, so the next reply's must be set apart from it."""
    reasoning: Reasoning | None = None
    memory_edits: list[MemoryEdit] = []
    summary: SessionSummary | None = None
    cuts: Cuts | None = None
    filenames: dict[str, int] | None = None
    """The names of the run's files in lower case, each with the last number that was tried for a namesake."""
    file_sizes: dict[str, int] | None = None
    """The sizes of the distinct files that the run's own tools have returned, by the start of their digests."""
    text_only: list[str] | None = None
    """The ids of the models that have refused a tool's images, or the media that came with a leader's task."""
    strict_about_order: list[str] | None = None
    """The ids of the models that have refused a user message straight after a tool's result."""
    unread: list[Message] | None = None
    """Messages that were sent into the run, and that its model hasn't been shown."""
    corrected: bool | None = None
    """One of those has yet to decline the calls for which the run would pause."""

    replies: int = 0
    tool_calls: int = 0
    model_calls: int = 0
    tokens: int = 0
    """The tokens used so far, including those of team members."""
    allowance_from: tuple[int, int] = (0, 0)
    """`tokens` and `model_calls` at the last retry. Limits count from here, so a retry gets a fresh allowance."""
    bill: Bill | None = None
    """What `tokens` cost, as far as their prices are known."""
    dollars_at_retry: float | None = None
    """Like `allowance_from`, for the cost budget."""
    usage: dict[str, ModelUsage] = {}
    spent: list[Spent] = []
    """Kept only by a reasoner, for its parent's metrics."""

    error: Failure | None = None
    cancel_reason: str | None = None

    @classmethod
    def begin(cls, spec: RunSpec, input: RunInput) -> RunState:
        """The state of a new run. It needs no agent, so a caller can start a run without the agent's code."""
        return cls(spec=spec, input=input, pending={1: Prepare(id=1)}, last_effect=1, tool_calls=spec.tool_calls_before)

    @property
    def shown_status(self) -> RunStatus:
        """The status that a caller sees: running until Persist is done, except that a cancellation shows at once."""
        return RunStatus.running if self.pending and self.status is not RunStatus.cancelled else self.status

    @property
    def finish_reason(self) -> str | None:
        return None if self.status is not RunStatus.completed else "length" if self.cut_off else "stop"

    @property
    def is_working(self) -> bool:
        """Whether the run's timeout is counting."""
        return self.status is RunStatus.running and not self.resting

    @property
    def dollars(self) -> float:
        """The known part of the run's cost."""
        return self.bill.dollars if self.bill else 0

    @property
    def cost(self) -> float | None:
        """None also if the run was stopped while it had children, since they may not have reported all of theirs."""
        stopped = self.status in (RunStatus.cancelled, RunStatus.error) and self.has_children
        return self.bill.cost_of(self.tokens) if self.bill and not stopped else None

    @property
    def hides_results(self) -> bool:
        return self.cuts is not None and self.cuts.hides_results

    def enable_waits(self) -> dict[int, Await]:
        """Returns `waits`, which from now on is not None. That keeps the run from workers of 0.1.0."""
        if self.waits is None:
            self.waits = {}
        return self.waits

    def charge(self, bill: Bill) -> None:
        self.bill = (self.bill or Bill()) + bill

    def call(self, call_id: str) -> Call:
        return self.calls[self.position(call_id)]

    def position(self, call_id: str) -> int:
        """The call's index in `calls`. The lookup takes constant time, since a reply may have thousands of calls."""
        at = self._positions.get(call_id, len(self.calls))
        if at >= len(self.calls) or self.calls[at].tool.tool_call_id != call_id:
            vars(self).pop("_positions", None)
        return self._positions[call_id]

    @cached_property
    def _positions(self) -> dict[str, int]:
        return {call.tool.tool_call_id: at for at, call in enumerate(self.calls)}

    def change(self, changes: StateChanges) -> None:
        """Changes the session state, and marks the changed keys for Persist to store."""
        self.session_state = changes.applied_to(self.session_state)
        self.unsaved_keys = list(dict.fromkeys([*self.unsaved_keys, *changes.keys]))

    @property
    def unsaved(self) -> StateChanges:
        return StateChanges(
            values={key: self.session_state[key] for key in self.unsaved_keys if key in self.session_state},
            deleted=[key for key in self.unsaved_keys if key not in self.session_state],
        )

    @property
    def was_refused(self) -> bool:
        """Whether the run was refused for naming another user's session. It must leave no trace in that session."""
        return self.input is not None and self.error is not None and self.error.code == Conflict.code

    @property
    def children(self) -> list[Child]:
        owners: list[Call | Reasoning] = [*self.calls, *([self.reasoning] if self.reasoning else [])]
        fans = [call.wait.fan for call in self.calls if call.wait and call.wait.fan]
        return [owner.child for owner in owners if owner.child] + [
            each for fan in fans for each in fan.reported.values()
        ]

    @property
    def has_children(self) -> bool:
        """Unlike `children`, this includes those of a tool that have never reported."""
        return bool(self.children) or any(effect.index is not None for effect in (self.waits or {}).values())

    @property
    def waiting(self) -> list[ToolExecution]:
        """The calls that await a person, in this run and in its child runs."""
        own = [call.tool for call in self.calls if call.status == "waiting" and call.child is None]
        questions = [call.wait.question for call in self.calls if call.wait and call.wait.question]
        return own + questions + [tool for child in self.children for tool in child.waiting]
