"""Retries, fallbacks, timeouts, budgets and limits."""

import asyncio
import re
import threading
import time
from datetime import datetime

import pytest
from pydantic import BaseModel

from agent_core import (
    AuthenticationError,
    BudgetExceeded,
    ContentFilterError,
    ContextLengthError,
    LimitExceeded,
    ModelProviderError,
    QuotaError,
    Reply,
    RunTimeout,
    ToolContext,
    Usage,
    tool,
)
from agent_core.models.failures import heed_headers
from agent_core.testing import ScriptedModel, call
from tests.scenarios.scripts import add, breaks_after, buy, make, outage, sent
from tests.support.drivers import PATIENCE
from tests.support.waiting import wait_until


def test_only_the_failed_request_is_made_again(drive):
    agent = make(call("buy", item="tea"), outage(500), outage(429), "Done", tools=[buy], delay_between_retries=0)
    assert drive(agent, retries=2).content == "Done"
    assert (sent(agent).results, drive.session(agent).state["cart"]) == (["tea"], ["tea"])


@pytest.mark.parametrize(("doubles", "delays"), [(False, [0.02, 0.02]), (True, [0.02, 0.04])])
def test_retries_wait_at_least_their_delay(drive, doubles, delays):
    def reply(request):
        times.append(time.monotonic())
        return outage() if request.attempt < 3 else "ok"

    times = []
    agent = make(reply, retries=2, delay_between_retries=0.02, exponential_backoff=doubles)
    retries = drive.stream(agent).of("RunRetrying")
    assert [(event.attempt, event.delay) for event in retries] == list(enumerate(delays, 2))
    assert retries[0].cause == "The model is down."
    assert times[2] - times[0] >= sum(delays) - 0.002  # a database's clock counts in milliseconds


@pytest.mark.parametrize(("status", "requests"), [(400, 1), (503, 2)])
def test_a_failure_is_stored_then_told_then_raised(drive, status, requests):
    agent = make(outage(status), retries=1, delay_between_retries=0)
    streamed = drive.stream(agent)
    assert (streamed.kinds[-1], streamed.events[-1].content) == ("RunError", "The model is down.")
    assert (type(streamed.error), streamed.error.status_code) == (ModelProviderError, status)
    assert (len(agent.model.requests), drive.session(agent).memory["runs"][0]["status"]) == (requests, "ERROR")


def test_text_from_a_broken_stream_is_taken_back(drive):
    script = ["One. ", call("add", a=1, b=2)], breaks_after("Wro"), "Two."
    streamed = drive.stream(make(*script, tools=[add], retries=1, delay_between_retries=0))
    assert streamed.text == streamed.response.content == "One. Two."
    assert [event.content for event in streamed.of("RunContentReset")] == ["One. "]


def test_fallback_models_take_over_in_order_for_the_rest_of_the_run(drive):
    broke = ScriptedModel(QuotaError("No credit", 429), id="broke")
    spare = ScriptedModel(call("add", a=1, b=2), "Three", id="spare")
    agent = make(outage(), fallback_models=[broke, spare], tools=[add], retries=1, delay_between_retries=0)
    response = drive(agent)
    assert (response.content, response.model) == ("Three", "spare")
    assert [len(model.requests) for model in (agent.model, broke, spare)] == [2, 1, 2]


def failing(error, id, **options):
    return ScriptedModel(error, id=id, max_retries=2, **options)


def test_a_failure_of_one_model_that_no_retry_can_mend_moves_on_at_once(drive):
    heed_headers(no_retry := outage(), {"x-should-retry": "false"})
    hours = ModelProviderError("Later", 429, retry_after=7200)
    errors = [AuthenticationError("Revoked", 401), no_retry, ModelProviderError("Later", 429, retry_after=121), hours]
    others = [failing(error, f"m{n}") for n, error in enumerate(errors)]
    agent = make(outage(404), fallback_models=[*others, ScriptedModel("Hi", id="spare")], retries=1)
    streamed = drive.stream(agent)
    assert (streamed.response.model, [event.delay for event in streamed.of("RunRetrying")]) == ("spare", [0] * 5)
    assert [len(model.requests) for model in (agent.model, *others)] == [1] * 5


def test_a_wait_of_over_an_hour_with_no_fallback_fails_the_run_and_says_when_to_retry(drive):
    agent = make(outage(429, retry_after=3601), retries=1)
    streamed = drive.stream(agent)
    said = re.fullmatch(r"The model is down\. Retry after (.*) UTC: .* 3601 s\.", str(streamed.error))
    assert datetime.fromisoformat(f"{said[1]}Z").timestamp() == pytest.approx(time.time() + 3601, abs=PATIENCE)
    assert (streamed.error.retry_after, streamed.events[-1].content, len(agent.model.requests)) == (3601, said[0], 1)


def test_a_no_to_retries_is_obeyed_and_reaches_the_caller(drive):
    heed_headers(error := outage(), {"x-should-retry": "false"})
    agent = make(error, retries=1)
    assert (drive.stream(agent).error.retryable, len(agent.model.requests)) == (False, 1)


@pytest.mark.parametrize("error", [outage(400), ContentFilterError("Blocked", 403)], ids=["bad", "filtered"])
def test_a_failure_of_the_request_goes_to_no_fallback(drive, error):
    agent = make(error, fallback_models=[spare := ScriptedModel("Hi")])
    assert (type(drive.stream(agent).error), spare.requests) == (type(error), [])


def test_a_request_that_is_too_long_goes_to_a_model_that_is_known_to_take_more(drive):
    windows = {"tiny": 10, "unknown": None, "tinier": 5, "refuses": 5000}
    tiny, *others = [failing(ContextLengthError("Long", 400), id, context_window=size) for id, size in windows.items()]
    agent = make(fallback_models=[*others, ScriptedModel("Hi", id="large", context_window=9000)])
    agent.model = tiny
    assert drive(agent, "word " * 200).model == "large"
    assert [len(model.requests) for model in (tiny, *others)] == [0, 0, 0, 1]


def test_a_fallback_writes_the_summary_but_stands_in_for_no_parser(drive):
    class Number(BaseModel):
        a: int

    def answers_only(request):
        return outage(404) if request.response_format else "Hi"

    spare = ScriptedModel(lambda _: '{"summary": "A greeting", "topics": []}', id="spare")
    agent = make(answers_only, fallback_models=[spare], enable_session_summaries=True)
    assert (drive(agent).content, drive.session(agent).summary(None).summary) == ("Hi", "A greeting")

    agent = make(answers_only, fallback_models=[spare], response_model=Number, name="Parser")
    agent.parser_model = agent.model
    assert (drive.stream(agent).error.status_code, len(spare.requests)) == (404, 1)


def test_a_run_past_its_timeout_fails_and_its_request_is_closed(drive):
    async def stall(request):
        try:
            await asyncio.Event().wait()
        finally:
            closed.set()

    closed, agent = threading.Event(), make(stall, run_timeout=0.3)
    with pytest.raises(RunTimeout):
        drive(agent)
    assert not agent.model.requests or closed.wait(PATIENCE)
    assert drive.session(agent).memory["runs"][0]["status"] == "ERROR"


def test_a_run_past_its_token_budget_starts_nothing_more(drive):
    costly = Reply(tool_calls=[call("buy", item="tea")], usage=Usage(input_tokens=60))
    agent = make(lambda _: costly, tools=[buy], token_budget=100)
    with pytest.raises(BudgetExceeded, match="120"):
        drive(agent)
    assert (len(agent.model.requests), drive.session(agent).state["cart"]) == (2, ["tea"])


@pytest.mark.parametrize(("retries", "result"), [(1, "ConnectionError: Try 2"), (2, "Charged")])
def test_a_tool_is_retried_under_one_idempotency_key(drive, retries, result):
    @tool(retries=retries, delay_between_retries=0.01, exponential_backoff=True)
    def charge(context: ToolContext) -> str:
        keys.append(context.idempotency_key)
        if context.attempt < 3:
            raise ConnectionError(f"Try {context.attempt}")
        return "Charged"

    keys, agent = [], make(call("charge"), call("charge"), "ok", tools=[charge])
    streamed = drive.stream(agent)
    assert sent(agent).results == [result, result]
    assert [event.delay for event in streamed.of("RunRetrying")] == [0.01, 0.02][:retries] * 2
    assert (len(streamed.of("ToolCallStarted")), len(set(keys)), len(set(keys[: retries + 1]))) == (2, 2, 1)


def test_a_tool_past_its_timeout_is_told_so_and_the_model_gets_an_error(drive):
    @tool(timeout=0.05, at_most_once=True, retries=1)
    def linger(context: ToolContext) -> str:
        told.append(wait_until(lambda: context.cancelled))
        return "Late"

    @tool(timeout=0.05)
    async def stall() -> str:
        try:
            return await asyncio.Event().wait()
        finally:
            told.append(True)

    told, agent = [], make([call("linger"), call("stall")], "ok", tools=[linger, stall])
    streamed = drive.stream(agent)
    assert ["timed out" in result for result in sent(agent).results] == [True, True]
    assert streamed.of("RunRetrying") == []
    wait_until(lambda: len(told) == 2)


def test_a_tool_knows_its_run_and_reports_progress(drive):
    def index(context: ToolContext) -> str:
        context.progress("Half way")
        return f"{context.run_id} {context.root_run_id} {context.session_id} {context.user_id}"

    agent = make(call("index"), "ok", tools=[index])
    streamed = drive.stream(agent, user_id="ann")
    run_id = streamed.response.run_id
    assert sent(agent).results == [f"{run_id} {run_id} s ann"]
    assert sent(agent).tools["index"]["parameters"]["properties"] == {}
    assert streamed.kinds[1:4] == ["ToolCallStarted", "ToolCallProgress", "ToolCallCompleted"]
    assert [(event.tool.tool_name, event.content) for event in streamed.of("ToolCallProgress")] == [
        ("index", "Half way")
    ]


def test_calls_wait_for_their_tools_rate_limit_and_concurrency(drive):
    @tool(name=f"ping_{type(drive).__name__}", rate_limit="2/second", max_concurrency=1)
    async def ping() -> int:
        inside.append(None)
        await asyncio.sleep(0.05)  # its work, during which another call could enter
        crowd = len(inside)
        inside.pop()
        return crowd

    inside, agent, began = [], make([call(ping.name)] * 3, "ok", tools=[ping]), time.time()
    drive(agent)
    assert sent(agent).results == ["1", "1", "1"]
    assert time.time() - began >= 1


def test_input_past_a_limit_is_refused_by_the_limits_name(drive):
    agent, nested = make(), []
    for _ in range(70):
        nested = [nested]
    for message, limit in [("x" * 1_000_001, "MAX_MESSAGE_BYTES"), (nested, "MAX_JSON_DEPTH")]:
        with pytest.raises(LimitExceeded, match=limit):
            drive(agent, message)
    assert not agent.model.requests


def test_a_result_past_the_limit_becomes_a_tool_error(drive):
    def dump() -> str:
        return "x" * 1_000_001

    [done] = drive(make(call("dump"), "ok", tools=[dump])).tools
    assert (done.tool_call_error, "MAX_TOOL_RESULT_BYTES" in done.result) == (True, True)


def test_text_that_cannot_be_stored_is_mended_wherever_it_comes_from(drive):
    def read(path: str) -> str:
        return f"{path}\0\ud800"

    agent = make(call("read", path="a\0"), "b\0\udfff", tools=[read])
    assert drive(agent, "c\0\ud800").content == "b��"
    assert sent(agent).texts == ["c��", "", "a���"]
