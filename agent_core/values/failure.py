"""An exception in a form that can be stored and raised again in another process."""

from __future__ import annotations

from datetime import UTC, datetime
from typing import Any

from pydantic import PrivateAttr

from agent_core.errors import AgentError, MCPServerError, ModelProviderError, RunFailed, StructuredOutputError
from agent_core.values.python_types import with_subclasses
from agent_core.values.shape import Shape, clean

_DETAILS = ("status_code", "model_name", "model_id", "retry_after")
_CHOSEN_STATUSES = (400, 401, 502)
"""We also give these to errors that no provider sent, such as a missing key or a broken connection.

Any other status is the provider's, also in a failure that release 0.1.0 stored without `status_was_sent`.
"""


class Failure(Shape):
    code: str
    message: str
    details: dict[str, Any] = {}
    """Of a model's error, its constructor's arguments. Release 0.1.0 passes them all, so none may be added."""
    retryable: bool = False
    should_retry: bool | None = None
    """Set if the provider overruled its status."""
    lies_with_model: bool | None = None
    """Another model might take the request that failed."""
    status_was_sent: bool | None = None
    """The status in `details` is the provider's own."""
    _original: BaseException | None = PrivateAttr(None)

    @classmethod
    def of(cls, error: BaseException) -> Failure:
        if isinstance(error, AgentError):
            failure = cls(code=error.code, message=clean(str(error)))
        else:
            failure = cls(code=RunFailed.code, message=describe(error))
        if isinstance(error, ModelProviderError):
            failure.details = {name: getattr(error, name) for name in _DETAILS}
            failure.retryable, failure.should_retry = error.retryable, error._should_retry
            failure.lies_with_model = error._lies_with_model or None
            failure.status_was_sent = error._status_was_sent or None
        if isinstance(error, MCPServerError):
            failure.details = {"max_retries": error.max_retries, "retry_after": error.retry_after}
            failure.retryable = error.retryable
        if isinstance(error, StructuredOutputError):
            failure.details["content"] = error.content
        failure._original = error
        return failure

    @property
    def http_status(self) -> int | None:
        """The status with which a model's provider answered, if it did."""
        status: int | None = self.details.get("status_code")
        return status if self.status_was_sent or status not in _CHOSEN_STATUSES else None

    @property
    def text(self) -> str:
        """What a person is shown."""
        return with_status(self.message or self.code, self.http_status)

    def exception(self) -> BaseException:
        """The exception to raise for this failure.

        In the process that caught it, this is the original exception. Elsewhere, one of our errors is rebuilt with its
        type, and any other becomes `RunFailed`.
        """
        if self._original is not None:
            return self._original
        # Parents come first, so our class is found before a user's subclass that inherits its code.
        kind = next((kind for kind in with_subclasses(AgentError) if kind.code == self.code), RunFailed)
        if kind is MCPServerError:
            return MCPServerError(self.message, retryable=self.retryable, retry_after=self.details.get("retry_after"))
        if not issubclass(kind, ModelProviderError):
            return kind(self.message)
        error = kind(self.message, **self.details)
        error._should_retry = self.should_retry
        return error

    def saying_to_wait(self, seconds: float, now: int) -> Failure:
        """A copy whose message, and whose exception's, ends with the time to retry."""
        when = datetime.fromtimestamp(now + seconds, UTC)
        note = f"Retry after {when:%Y-%m-%d %H:%M:%S} UTC: the server asked to wait {seconds:.0f} s."
        noted = self.model_copy(update={"message": f"{self.message} {note}"})
        original = self._original
        noted._original = original._reworded(noted.message) if isinstance(original, AgentError) else None
        return noted


def with_status(message: str, http_status: int | None) -> str:
    """The status goes first, since a long message is shown cut."""
    return f"HTTP {http_status}: {message}" if http_status and not message.startswith(f"{http_status} ") else message


def describe(error: BaseException) -> str:
    return clean(f"{type(error).__name__}: {error}".removesuffix(": "))
