"""What a run appends to its transcript. Records are stored once and never changed."""

from __future__ import annotations

from typing import Annotated, Any, Literal, NamedTuple, Self

from pydantic import Field

from agent_core.support.amounts import counted
from agent_core.values.events import RunResponseEvent
from agent_core.values.executions import ToolExecution
from agent_core.values.files import Attachment, FileInfo
from agent_core.values.messages import Message
from agent_core.values.metrics import Metrics
from agent_core.values.reasoning import ReasoningStep
from agent_core.values.response import References
from agent_core.values.shape import Shape
from agent_core.values.usage import Usage


class Asked(Shape):
    """The user's own words, without the references and context that follow them in the message."""

    kind: Literal["asked"] = "asked"
    text: str


class Counted(NamedTuple):
    """A request's messages by our measure, and the request by its provider's."""

    size: int
    tokens: int
    model: str
    reply_tokens: int


class Said(Shape):
    """A message for the model."""

    kind: Literal["said"] = "said"
    message: Message
    from_turn: bool | None = None
    """In a fork: the message is one of the original's replies, or came from one of its tools."""
    answers: Counted | None = None
    """On the last of those replies, the request that it answered."""


class Replied(Shape):
    kind: Literal["replied"] = "replied"
    message: Message
    shown: bool
    """Whether its text is part of the run's content."""
    reasoning: str | None = None
    """The model's own. It is kept off the message, so that no request and no later run's history has it."""


class ToolDone(Shape):
    kind: Literal["tool"] = "tool"
    tool: ToolExecution
    messages: list[Message] | None = None
    """Extra messages from the tool. They go after all of the reply's tool results."""


class Shown(Shape):
    """Content that doesn't come from an answering reply, such as a tool result that is shown to the user."""

    kind: Literal["shown"] = "shown"
    text: str


class Structured(Shape):
    kind: Literal["structured"] = "structured"
    value: Any = None
    type_name: str


class Spent(Shape):
    """The tokens, seconds and dollars that one model request took."""

    kind: Literal["spent"] = "spent"
    model: str
    usage: Usage
    time: float
    cost: float | None = None

    @property
    def metrics(self) -> Metrics:
        tokens = {name: count for name, count in self.usage if name != "cache_write_tokens"}
        return Metrics(tokens, total_tokens=self.usage.total_tokens, time=self.time, model=self.model)


class Found(Shape):
    kind: Literal["found"] = "found"
    references: References


class Reasoned(Shape):
    kind: Literal["reasoned"] = "reasoned"
    steps: list[ReasoningStep]
    text: str


class Kept(Shape):
    """An event that `store_events` asks for."""

    kind: Literal["kept"] = "kept"
    event: RunResponseEvent


class Produced(Shape):
    """Files for the caller. Those of a tool come after its `ToolDone`."""

    kind: Literal["produced"] = "produced"
    call_id: str | None = None
    """The call whose result shows the images to the model. None for a child run's files."""
    files: list[Attachment]

    @property
    def infos(self) -> list[FileInfo]:
        return [file.info for file in self.files]


class Cut(Shape):
    """From here on, requests show less. The positions are those of the messages in the request that was too long."""

    kind: Literal["cut"] = "cut"
    replaced: dict[int, str] = {}
    """The text to show instead of a tool's result."""
    shortened: dict[int, int] = {}
    """Those of the results that are shown in part, each with the number of its images that stay."""
    summarised: list[int] = []
    """The messages to leave out, in order. `summary` takes the place of the last."""
    summary: Message | None = None
    tokens_before: int
    tokens_after: int = 0

    def moved(self, by: int) -> Self:
        """The same cut of a conversation that has `by` more messages at its start."""
        positions = {
            "replaced": {at + by: text for at, text in self.replaced.items()},
            "shortened": {at + by: images for at, images in self.shortened.items()},
            "summarised": [at + by for at in self.summarised],
        }
        return self.model_copy(update=positions)

    def __str__(self) -> str:
        amounts = [
            ("cleared", len(self.replaced) - len(self.shortened), "tool result"),
            ("shortened", len(self.shortened), "tool result"),
            ("summarised", len(self.summarised), "message"),
        ]
        done = [f"{verb} {counted(number, noun)}" for verb, number, noun in amounts if number]
        return f"{', and '.join(done).capitalize()}: about {self.tokens_before:,} tokens became {self.tokens_after:,}."


Record = Annotated[
    Asked | Said | Replied | ToolDone | Shown | Structured | Spent | Found | Reasoned | Kept | Produced | Cut,
    Field(discriminator="kind"),
]
