"""The errors that a run raises, and the two that a tool raises to steer it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, ClassVar, Protocol, Self


class AgentError(Exception):
    """Base of this project's errors. `code` identifies the class when an error is stored or sent as JSON."""

    code: ClassVar[str] = "error"

    def __init__(self, message: str) -> None:
        super().__init__(message)
        self.message = message

    def _reworded(self, message: str) -> Self:
        """A copy with another message, and no traceback or cause."""
        error = type(self).__new__(type(self), message)
        vars(error).update(vars(self), message=message)
        return error


class RunFailed(AgentError):
    """A run failed in another process, with an error that isn't one of ours."""

    code = "run_failed"


class RunTimeout(AgentError):
    """The run took longer than its timeout."""

    code = "run_timeout"


class BudgetExceeded(AgentError):
    """The run and its members used more tokens or dollars than its budget, or its tenant is past `monthly_cost`."""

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


def is_transient(status: int) -> bool:
    """Whether a request that got this HTTP status might succeed later."""
    return status in (408, 409, 429) or status >= 500


class MCPServerError(AgentError):
    """An MCP server couldn't be reached, or gave no answer."""

    code = "mcp_server"

    def __init__(self, message: str, *, retryable: bool = False, retry_after: float | None = None) -> None:
        super().__init__(message)
        self.retryable, self.retry_after = retryable, retry_after
        self.max_retries = 0
        """The quick retries that its toolkit allows."""


class ModelProviderError(AgentError):
    """A model request failed. `message` is in the provider's words. Without a `status_code`, that is 502."""

    code = "model_error"

    # These four aren't set through the constructor, since a user's subclass may have one of its own.
    _should_retry: bool | None = None
    """Overrules the status, where the provider's headers or words say more than it does."""
    _blames_model = False
    """The provider's words say that the fault is this model's, whatever the status."""
    _status_was_given = False
    """The constructor was given a status. Only that tells a custom model's 502 from the default."""
    _status_was_sent = False
    """The status is that of the provider's response, and not one that we chose."""

    def __init__(
        self,
        message: str,
        status_code: int | None = None,
        model_name: str | None = None,
        model_id: str | None = None,
        *,
        retry_after: float | None = None,
    ) -> None:
        super().__init__(message)
        self.status_code = 502 if status_code is None else status_code
        self._status_was_given = status_code is not None
        self.model_name = model_name
        self.model_id = model_id
        self.retry_after = retry_after

    @property
    def retryable(self) -> bool:
        """Whether the same request might succeed later. Connection errors carry status 502."""
        return is_transient(self.status_code) if self._should_retry is None else self._should_retry

    @property
    def _lies_with_model(self) -> bool:
        """Whether another model might take the same request. An agent behind our own gateway fails with 424."""
        status = self.status_code
        return self._blames_model or self.retryable or is_transient(status) or status in (401, 402, 403, 404, 410, 424)


class _Final(ModelProviderError):
    """A model error that a retry can't fix, whatever its status."""

    @property
    def retryable(self) -> bool:
        return False

    @property
    def _lies_with_model(self) -> bool:
        return isinstance(self, AuthenticationError | QuotaError)


class AuthenticationError(_Final):
    """The API key is missing or was refused."""

    code = "model_authentication"


class QuotaError(_Final):
    """The account has no credit left, or has reached a spending limit."""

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
        status_code: int | None = None,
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
