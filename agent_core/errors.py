"""The errors that a run raises, and the two that a tool raises to steer it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, ClassVar, Protocol


class AgentError(Exception):
    """Base of this project's errors. `code` identifies the class when an error is stored or sent as JSON."""

    code: ClassVar[str] = "error"

    def __init__(self, message: str) -> None:
        super().__init__(message)
        self.message = message


class RunFailed(AgentError):
    """A run failed in another process, with an error that isn't one of ours."""

    code = "run_failed"


class RunTimeout(AgentError):
    """The run took longer than its timeout."""

    code = "run_timeout"


class BudgetExceeded(AgentError):
    """The run and its members used more tokens or dollars than its budget."""

    code = "budget_exceeded"


class StepFailed(AgentError):
    """The function of a `ToolContext.step` raised. The message has that error's type and text."""

    code = "step_failed"


class LimitExceeded(AgentError, ValueError):
    """Something is larger, deeper or longer than the limit that the message names."""

    code = "limit_exceeded"


class Conflict(AgentError, RuntimeError):
    """The request doesn't fit what has already happened, such as an answer to a pause that is over."""

    code = "conflict"


class UnknownRun(AgentError, RuntimeError):
    """No run has this id."""

    code = "unknown_run"


class ModelProviderError(AgentError):
    """A model request failed. `message` is in the provider's words."""

    code = "model_error"

    def __init__(
        self,
        message: str,
        status_code: int = 502,
        model_name: str | None = None,
        model_id: str | None = None,
        *,
        retry_after: float | None = None,
    ) -> None:
        super().__init__(message)
        self.status_code = status_code
        self.model_name = model_name
        self.model_id = model_id
        self.retry_after = retry_after

    @property
    def retryable(self) -> bool:
        """Whether the same request might succeed later. Connection errors carry status 502."""
        return self.status_code in (408, 409, 429) or self.status_code >= 500


class _Final(ModelProviderError):
    """A model error that a retry can't fix, whatever its status."""

    @property
    def retryable(self) -> bool:
        return False


class AuthenticationError(_Final):
    """The API key is missing or was refused."""

    code = "model_authentication"


class QuotaError(_Final):
    """The account has no credit left."""

    code = "model_quota"


class ContextLengthError(_Final):
    """The request doesn't fit the model's context window."""

    code = "model_context_length"


class ContentFilterError(_Final):
    """The provider's filter blocked the request or the answer."""

    code = "model_content_filter"


class RefusalError(_Final):
    """The model declined to answer. `message` is what it said."""

    code = "model_refusal"


class StructuredOutputError(ModelProviderError):
    """The reply, kept in `content`, doesn't fit the `response_model`."""

    code = "structured_output"

    def __init__(
        self,
        message: str,
        status_code: int = 502,
        model_name: str | None = None,
        model_id: str | None = None,
        *,
        retry_after: float | None = None,
        content: str = "",
    ) -> None:
        super().__init__(message, status_code, model_name, model_id, retry_after=retry_after)
        self.content = content


class _Message(Protocol):
    """Stands in for `Message`. This module can't import it, because `agent_core.values` imports these errors."""

    role: str
    keep_in_history: bool


class SteerAgentRun(Exception):
    """Raised by a tool: `str(exc)` becomes its result, and the given messages follow it."""

    def __init__(
        self,
        exc: object,
        user_message: str | _Message | None = None,
        agent_message: str | _Message | None = None,
        messages: Sequence[_Message | dict[str, Any]] | None = None,
    ) -> None:
        super().__init__(exc)
        self.user_message = user_message
        self.agent_message = agent_message
        self.messages = messages


class RetryAgentRun(SteerAgentRun):
    """Raise this in a tool to tell the model what went wrong. The run goes on."""


class StopAgentRun(SteerAgentRun):
    """Raise this in a tool to end the run without another model call."""
