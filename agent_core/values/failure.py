"""An exception in a form that can be stored and raised again in another process."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from pydantic import PrivateAttr

from agent_core.errors import AgentError, ModelProviderError, RunFailed, StructuredOutputError
from agent_core.values.shape import Shape, clean

_DETAILS = ("status_code", "model_name", "model_id", "retry_after")


class Failure(Shape):
    code: str
    message: str
    details: dict[str, Any] = {}
    retryable: bool = False
    _original: BaseException | None = PrivateAttr(None)

    @classmethod
    def of(cls, error: BaseException) -> Failure:
        if isinstance(error, AgentError):
            failure = cls(code=error.code, message=clean(str(error)))
        else:
            failure = cls(code=RunFailed.code, message=describe(error))
        if isinstance(error, ModelProviderError):
            failure.details = {name: getattr(error, name) for name in _DETAILS}
            failure.retryable = error.retryable
        if isinstance(error, StructuredOutputError):
            failure.details["content"] = error.content
        failure._original = error
        return failure

    def exception(self) -> BaseException:
        """The exception to raise for this failure.

        In the process that caught it, this is the original exception. Elsewhere, one of our errors is rebuilt with its
        type, and any other becomes `RunFailed`.
        """
        kind = next((kind for kind in _with_subclasses(AgentError) if kind.code == self.code), RunFailed)
        return self._original or kind(self.message, **(self.details if issubclass(kind, ModelProviderError) else {}))


def describe(error: BaseException) -> str:
    return clean(f"{type(error).__name__}: {error}".removesuffix(": "))


def _with_subclasses(base: type[AgentError]) -> Iterator[type[AgentError]]:
    """Yields the class and all its subclasses, parents first, so our class is found before a user's subclass."""
    yield base
    for subclass in base.__subclasses__():
        yield from _with_subclasses(subclass)
