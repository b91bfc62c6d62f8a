"""agent_core/observability/monitoring.py chooses a span's ids through the SDK tracer's undocumented `id_generator`."""

from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider

from agent_core.observability import monitoring

ADVICE = (
    "The SDK gets a span's ids in another way. "
    "Adapt `_tracer` in agent_core/observability/monitoring.py before raising the version cap."
)


def test_our_tracer_takes_the_ids_that_we_plan_and_no_other_tracer_does(monkeypatch):
    provider = TracerProvider(shutdown_on_exit=False)
    monkeypatch.setattr(trace, "get_tracer_provider", lambda: provider)
    token = monitoring._planned.set(trace.SpanContext(trace_id=1, span_id=2, is_remote=False))
    try:
        ours = monitoring._tracer().start_span("ours").get_span_context()
        theirs = provider.get_tracer("app").start_span("theirs").get_span_context()
    finally:
        monitoring._planned.reset(token)
    assert (ours.trace_id, ours.span_id) == (1, 2), ADVICE
    assert theirs.span_id != 2, ADVICE
