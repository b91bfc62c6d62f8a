"""Traces and counters, beyond what every driver shows."""

import pytest
from opentelemetry import trace
from opentelemetry.trace import StatusCode

from agent_core import ModelProviderError, counters, tool
from agent_core.testing import call
from tests.scenarios.scripts import add, make, outage


def test_a_run_sits_between_its_callers_span_and_its_tools_spans(spans):
    def query() -> None:
        tracer.start_span("query").end()

    tracer = trace.get_tracer_provider().get_tracer("app")
    with tracer.start_as_current_span("request"):
        make(call("query"), "ok", tools=[query], monitoring=True).run("Hi")
    names = {span.context.span_id: span.name for span in spans()}
    parents = {span.name: names[span.parent.span_id] for span in spans() if span.parent}
    assert parents == {
        "invoke_agent Ada": "request",
        "chat scripted": "invoke_agent Ada",
        "execute_tool query": "invoke_agent Ada",
        "query": "execute_tool query",
    }


def test_failures_are_marked_on_their_spans_and_counted(spans):
    options = {"tools": [add], "retries": 1, "delay_between_retries": 0}
    with pytest.raises(ModelProviderError):
        make(call("add", a="x"), outage(), name="Unlucky", monitoring=True, **options).run("Hi")
    failed = [span.attributes["error.type"] for span in spans() if span.status.status_code is StatusCode.ERROR]
    assert failed == ["tool_error", "model_error", "model_error", "model_error"]
    assert spans()[0].attributes["gen_ai.usage.output_tokens"] == 1
    assert (counters()["Unlucky"]["retries"], counters()["Unlucky"]["runs_error"]) == (1, 1)


def test_a_continued_run_stays_in_its_trace(spans):
    agent = make(call("add", a=1, b=2), "ok", tools=[tool(requires_confirmation=True)(add)], monitoring=True)
    agent.run("Hi").tools[0].confirmed = True
    agent.continue_run()
    runs = [span.attributes["agent_core.run.status"] for span in spans() if span.name == "invoke_agent Ada"]
    assert (runs, len({span.context.trace_id for span in spans()})) == (["PAUSED", "COMPLETED"], 1)
