"""Traces and counters, beyond what every driver shows."""

from unittest.mock import AsyncMock

import pytest
from opentelemetry import trace
from opentelemetry.trace import StatusCode

from agent_core import Agent, AzureOpenAI, ModelProviderError, OpenAIChat, OpenAILike, Reply, Usage, counters, tool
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


@pytest.mark.parametrize(
    ("model", "about"),
    [
        (OpenAIChat(base_url="https://eu.api.openai.com/v1"), ("openai", "eu.api.openai.com", 443)),
        (OpenAIChat(base_url="https://api.deepseek.com"), ("deepseek", "api.deepseek.com", 443)),
        (OpenAILike(base_url="https://api.groq.com/openai/v1"), ("groq", "api.groq.com", 443)),
        (OpenAILike(base_url="https://a.openai.azure.com/openai/v1"), ("azure.ai.openai", "a.openai.azure.com", 443)),
        (AzureOpenAI(base_url="http://gateway/prod"), ("azure.ai.openai", "gateway", 80)),
        (OpenAILike(base_url="http://ada:secret@[::1]:8000/v1?key=k"), ("openai", "::1", 8000)),
        (OpenAILike(base_url="http://box:port/v1", provider="vLLM"), ("vllm", None, None)),
    ],
)
def test_a_models_span_says_who_answered(spans, model, about, monkeypatch):
    monkeypatch.setattr(model, "respond", AsyncMock(return_value=Reply("Hi")))  # so that no address is called
    Agent(model=model, monitoring=True).run("Hi")
    assert tuple(map(spans()[0].attributes.get, ("gen_ai.provider.name", "server.address", "server.port"))) == about
    assert all(value for span in spans() for value in span.attributes.values())


def test_a_models_span_says_why_it_stopped_and_which_tokens_it_used(spans):
    usage = Usage(input_tokens=9, output_tokens=5, cached_tokens=4, cache_write_tokens=2, reasoning_tokens=3)
    make(call("add", a=1, b=2), Reply("It is", usage=usage, cut=True), tools=[add], monitoring=True).run("Hi")
    first, last = (span.attributes for span in spans() if span.name == "chat scripted")
    assert [each["gen_ai.response.finish_reasons"] for each in (first, last)] == [("tool_calls",), ("length",)]
    assert {name.removeprefix("gen_ai.usage."): count for name, count in last.items() if ".usage." in name} == {
        "input_tokens": 9,
        "output_tokens": 5,
        "cache_read.input_tokens": 4,
        "cache_creation.input_tokens": 2,
        "reasoning.output_tokens": 3,
    }
    assert not {"server.address", "gen_ai.usage.reasoning.output_tokens"} & first.keys()


def test_a_continued_run_stays_in_its_trace(spans):
    agent = make(call("add", a=1, b=2), "ok", tools=[tool(requires_confirmation=True)(add)], monitoring=True)
    agent.run("Hi").tools[0].confirmed = True
    agent.continue_run()
    runs = [span.attributes["agent_core.run.status"] for span in spans() if span.name == "invoke_agent Ada"]
    assert (runs, len({span.context.trace_id for span in spans()})) == (["PAUSED", "COMPLETED"], 1)
