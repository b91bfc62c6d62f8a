"""`monitoring`: OpenTelemetry spans with the GenAI attribute names. They never hold prompts, arguments or results."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from contextvars import ContextVar
from functools import partial
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

from agent_core.definition.fields import Definition
from agent_core.models.base import Model
from agent_core.models.hosted import provider_of
from agent_core.values.effects import CallTool
from agent_core.values.outcomes import Compacted, ModelFailed, ModelReplied, Suspended, ToolReturned
from agent_core.values.state import RunState, Span
from agent_core.values.usage import Usage

if TYPE_CHECKING:
    from opentelemetry import context, trace


SpanOutcome = ToolReturned | Suspended | ModelReplied | ModelFailed | Compacted
RecordOutcome = Callable[[SpanOutcome], None]
"""Records an outcome on a span."""

_PORTS = {"http": 80, "https": 443}

_planned: ContextVar[trace.SpanContext | None] = ContextVar("planned", default=None)


def current_context(span: trace.Span | None = None) -> dict[str, str]:
    """The W3C trace headers of `span`, or else of the current span. Empty outside a trace."""
    from opentelemetry import trace
    from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

    headers: dict[str, str] = {}
    TraceContextTextMapPropagator().inject(headers, trace.set_span_in_context(span) if span else None)
    return headers


def open_run(agent: Definition, state: RunState) -> Span | None:
    """Chooses the ids and the sampling decision of the run's span. `close_run` creates the span that is exported."""
    if not agent.monitoring:
        return None
    parent = state.span.context if state.span else state.spec.trace or {}
    headers = current_context(_tracer().start_span(_run_name(agent), _context(parent)))
    return Span(context=headers, parent=parent, started_ns=time.time_ns()) if headers else None


def close_run(agent: Definition, state: RunState) -> None:
    """Exports the run's span, with the ids and start time from `open_run`, which may have run in another process."""
    if state.span is None:
        return
    from opentelemetry import trace

    attributes = _common_attributes(agent, state, "invoke_agent") | {"agent_core.run.status": state.status.value}
    token = _planned.set(trace.get_current_span(_context(state.span.context)).get_span_context())
    try:
        parent, started = _context(state.span.parent), state.span.started_ns
        span = _tracer().start_span(_run_name(agent), parent, attributes=attributes, start_time=started)
    finally:
        _planned.reset(token)
    if state.error:
        _mark_failed(span, state.error.code)
    span.end()


def model_span(agent: Definition, state: RunState, model: Model) -> AbstractContextManager[RecordOutcome]:
    return _span(agent, state, "chat", model.id, _model_attributes(model) if state.span else {})


def tool_span(agent: Definition, state: RunState, effect: CallTool) -> AbstractContextManager[RecordOutcome]:
    name = state.call(effect.call_id).tool.tool_name
    return _span(agent, state, "execute_tool", name, {"gen_ai.tool.name": name, "gen_ai.tool.call.id": effect.call_id})


@contextmanager
def _span(
    agent: Definition, state: RunState, operation: str, subject: str, attributes: dict[str, Any]
) -> Iterator[RecordOutcome]:
    if state.span is None:
        yield lambda outcome: None
        return
    from opentelemetry.trace import SpanKind

    kind = SpanKind.CLIENT if operation == "chat" else SpanKind.INTERNAL
    about, parent = _common_attributes(agent, state, operation) | _filled(attributes), _context(state.span.context)
    with _tracer().start_as_current_span(f"{operation} {subject}", parent, kind, about, record_exception=False) as span:
        yield partial(_record_outcome, span)


def _record_outcome(span: trace.Span, outcome: SpanOutcome) -> None:
    if not isinstance(outcome, ToolReturned | Suspended) and outcome.spent:
        span.set_attributes(_usage_attributes(outcome.spent.usage))
    if isinstance(outcome, ModelReplied):
        span.set_attribute("gen_ai.response.finish_reasons", [outcome.finish_reason])
    elif isinstance(outcome, ModelFailed):
        _mark_failed(span, outcome.failure.code)
    elif isinstance(outcome, ToolReturned) and outcome.error:
        _mark_failed(span, "tool_error")


def _model_attributes(model: Model) -> dict[str, Any]:
    # "OpenAI" is only the API that the built-in classes speak, so there the address says more.
    about: dict[str, Any] = {"gen_ai.provider.name": provider_of(model), "gen_ai.request.model": model.id}
    with suppress(ValueError):  # the request will say what is wrong with the address
        if (url := urlsplit(model.endpoint)).hostname:
            about |= {"server.address": url.hostname, "server.port": url.port or _PORTS.get(url.scheme)}
    return about


def _usage_attributes(usage: Usage) -> dict[str, Any]:
    """A count that the provider didn't report is 0 in `usage`, so it is left out."""
    counts = {
        "gen_ai.usage.input_tokens": usage.input_tokens,
        "gen_ai.usage.output_tokens": usage.output_tokens,
        "gen_ai.usage.cache_read.input_tokens": usage.cached_tokens,
        "gen_ai.usage.cache_creation.input_tokens": usage.cache_write_tokens,
        "gen_ai.usage.reasoning.output_tokens": usage.reasoning_tokens,
    }
    return _filled(counts)


def _common_attributes(agent: Definition, state: RunState, operation: str) -> dict[str, Any]:
    about = {
        "gen_ai.operation.name": operation,
        "gen_ai.agent.id": agent.agent_id,
        "gen_ai.agent.name": agent.name,
        "gen_ai.conversation.id": state.spec.session_id,
        "agent_core.run.id": state.spec.run_id,
    }
    return _filled(about)


def _filled(attributes: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in attributes.items() if value}


def _run_name(agent: Definition) -> str:
    return f"invoke_agent {agent.name or ''}".strip()


def _mark_failed(span: trace.Span, code: str) -> None:
    from opentelemetry.trace import StatusCode

    span.set_attribute("error.type", code)
    span.set_status(StatusCode.ERROR)


def _context(headers: dict[str, str]) -> context.Context:
    from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

    return TraceContextTextMapPropagator().extract(headers)


class _PlannedIds:
    """An id generator that lets `close_run` give a span the ids that `open_run` chose, perhaps in another process.

    OpenTelemetry's API can't start a span with given ids. Its SDK takes a generator only for a whole provider, and the
    provider is the application's. So we replace the undocumented `id_generator` attribute of our own tracer.
    tests/libraries/test_opentelemetry.py checks that this still works.
    """

    def __init__(self, fresh: Any) -> None:
        self._fresh = fresh

    def generate_span_id(self) -> int:
        return planned.span_id if (planned := _planned.get()) else int(self._fresh.generate_span_id())

    def generate_trace_id(self) -> int:
        return planned.trace_id if (planned := _planned.get()) else int(self._fresh.generate_trace_id())

    def __getattr__(self, name: str) -> Any:
        return getattr(self._fresh, name)


def _tracer() -> trace.Tracer:
    from opentelemetry import trace

    tracer: Any = trace.get_tracer_provider().get_tracer("agent_core")
    if hasattr(tracer, "id_generator") and not isinstance(tracer.id_generator, _PlannedIds):
        tracer.id_generator = _PlannedIds(tracer.id_generator)
    return tracer  # type: ignore[no-any-return]
