"""What the runtime asks of a model: one request in, one reply out."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, ClassVar

from agent_core.models.price import Price
from agent_core.values.last_sent import LastSent
from agent_core.values.messages import Message
from agent_core.values.usage import Usage

NOT_GIVEN: Any = object()
"""The default of the fields that release 0.1.0 lacked, which read as None, and of a built-in model's `id`.

A subclass may have its own attribute of such a name, which the constructor must not overwrite with a default.
"""


@dataclass(kw_only=True)
class ModelRequest:
    """Tools, `tool_choice` and `response_format` are in the Chat Completions form. Media hold a URL or bytes."""

    messages: list[Message]
    tools: list[dict[str, Any]] = field(default_factory=list)
    tool_choice: str | dict[str, Any] | None = None
    response_format: dict[str, Any] | None = None
    on_text: Callable[[str], None] | None = None
    """Set when the caller streams: call it with each piece of the reply's content as it arrives."""
    attempt: int = 1
    """Starts at 1, and goes up each time that this model fails this request."""
    tenant: str = ""
    """Whom the run is for. Empty unless it was submitted for a tenant."""
    user_id: str | None = None
    """The run's user."""
    last_sent: LastSent | None = field(default=None, repr=False, compare=False)
    """For the built-in models, in a run that is long or has been cut. Its messages must not be changed in place."""
    on_reasoning: Callable[[str], None] | None = None
    """Set when the caller streams: call it with each piece of the model's own reasoning as it arrives."""


@dataclass
class ToolCall:
    name: str
    arguments: str = ""
    """JSON text, as the model wrote it. It may be blank or invalid: the runtime handles both."""
    id: str = ""
    """The runtime replaces an id that is empty or was used before."""


@dataclass
class Reply:
    content: str = ""
    tool_calls: list[ToolCall] = field(default_factory=list)
    usage: Usage = field(default_factory=Usage)
    cut: bool = False
    """The reply hit a length limit, so its last tool call isn't run and its text isn't parsed."""
    provider_data: dict[str, Any] | None = None
    """JSON that the model needs again. Later requests carry it on this reply's `Message`."""
    reasoning: str = ""
    """What the model thought before it answered, for people to read. It is never sent to a model."""


@dataclass(kw_only=True, eq=False, repr=False)  # a generated repr could print a key
class Model(ABC):
    """Subclass this and write `respond`. The runtime handles retries, limits, fallbacks and cancellation."""

    provider: ClassVar[str] = "Custom"

    id: str
    max_retries: int = 2
    """How often a failed request is retried after a short wait, before one of the agent's `retries` is used."""
    requests_per_minute: int | None = None
    """A rate limit, shared by every model with this `endpoint` and `id`."""
    tokens_per_minute: int | None = None
    """Shared in the same way as `requests_per_minute`."""
    price: Price | None = NOT_GIVEN
    """Unset: the price that `genai-prices` lists, if it knows the model."""
    context_window: int | None = NOT_GIVEN
    """The most tokens that a request may have. Unset: what `genai-prices` lists, or else a refusal shows it."""

    def __setattr__(self, name: str, value: Any) -> None:
        if value is NOT_GIVEN:
            return
        if value is not None and is_built_in(self):
            _check_field(name, value)
        super().__setattr__(name, value)

    @abstractmethod
    async def respond(self, request: ModelRequest) -> Reply:
        """Makes one request, with no retry. A failure raises `ModelProviderError`."""

    def check(self) -> None:  # noqa: B027
        """Raises if the model can't work as it is set up, such as without a key. Workers call it when they start."""

    @property
    def endpoint(self) -> str:
        """Where requests go, without credentials."""
        return self.provider

    @property
    def reasons_natively(self) -> bool:
        """Whether, as a `reasoning_model`, it gets one plain call instead of rounds of steps."""
        return False

    def __repr__(self) -> str:
        return f"{type(self).__name__}(id={self.id!r})"


Model.price = Model.context_window = None


def is_built_in(model: Model) -> bool:
    """False for a user's subclass, even of a built-in model."""
    return type(model).__module__.startswith("agent_core.")


def _check_field(name: str, value: object) -> None:
    if name in ("requests_per_minute", "tokens_per_minute") and not _is_count(value):
        raise ValueError(f"A model's {name} must be a whole number, 0 or more, not {value!r}.")
    if name == "price" and not isinstance(value, Price):
        raise TypeError(f"A model's price must be a Price(input, output), not {type(value).__name__}.")
    if name == "context_window" and type(value) is not int:
        raise TypeError(f"A model's context_window must be a whole number of tokens, not {type(value).__name__}.")
    if name == "context_window" and isinstance(value, int) and value < 1:
        raise ValueError(f"A model's context_window must be at least 1, not {value}.")


def _is_count(value: Any) -> bool:
    """True also for 2e6, and for the "60" of an environment variable."""
    try:
        return float(value) >= 0 and float(value).is_integer()
    except (TypeError, ValueError):
        return False
