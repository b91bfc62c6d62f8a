"""Today's tools against the recorded replies."""

import asyncio
from dataclasses import replace
from datetime import timedelta

import pytest
from pydantic import BaseModel

from agent_core import (
    Agent,
    Compaction,
    Memory,
    Reply,
    RunStatus,
    SqliteStorage,
    StopAgentRun,
    ToolCall,
    ToolContext,
    tool,
    workflow,
)
from agent_core.testing import ReplayError, ScriptedModel, call, replay
from tests.scenarios.scripts import add, buy, make, outage, shopper, steps, transfer
from tests.support.windowed import Windowed, page, reads_pages


def never():
    """A model that fails the run if it is asked."""
    return ScriptedModel(AssertionError("A model was asked."))


def results(response):
    return [each.result for each in response.tools]


def approve(*calls):
    for each in calls:
        each.confirmed = True


class Total(BaseModel):
    total: int


def test_a_changed_result_is_returned_unless_the_replay_is_strict(record):
    path = record(make([call("add", a=1, b=2), call("add", a=3, b=4)], "3 and 7", tools=[add]))

    @tool(name="add")
    def mended(a: int, b: int) -> int:
        return a + b if a == 1 else 8

    response = replay(agent := Agent(tools=[mended]), path)
    assert (results(response), response.content) == (["3", "8"], "3 and 7")
    with pytest.raises(ReplayError) as raised:
        replay(agent, path, strict=True)
    assert str(raised.value).splitlines() == [
        "Ada, request 1, call 2, add(a=3, b=4): the result has changed.",
        '  recorded: "7"',
        '  now:      "8"',
    ]


@pytest.mark.parametrize(
    ("tools", "problem"),
    [
        ([], "the tool is gone"),
        ([tool(name="add", retries=3)(lambda a: a)], "the tool no longer takes these arguments"),
    ],
)
def test_a_members_tool_that_cannot_take_the_call_is_named(record, tools, problem):
    helper = make(call("add", a=1, b=2), "3", tools=[add], name="helper")
    path = record(leader := make(transfer("helper"), "It is 3", team=[helper]))
    with pytest.raises(ReplayError, match=rf"^Ada > helper, request 1, call 1, add\(a=1, b=2\): {problem}"):
        replay(replace(leader, team=[replace(helper, tools=tools)], retries=3), path)


def test_calls_that_were_refused_or_failed_are_so_again(record):
    @tool(retries=1, delay_between_retries=3600)
    def flaky(context: ToolContext) -> str:
        raise OSError(f"Attempt {context.attempt} failed.")

    cut = Reply(tool_calls=[call("add", a=1, b=1)], cut=True)
    calls = [call("gone"), call("add", a="x", b=1), ToolCall("add", "{oops"), call("flaky")]
    once = tool(name="flaky")(lambda: flaky(ToolContext(attempt=2)))
    path = record(make(calls, cut, "Sorry", tools=[add, once]))
    assert all(each.tool_call_error for each in replay(Agent(tools=[add, flaky]), path, strict=True).tools)


def test_a_run_that_needs_more_replies_has_left_the_recording(record):
    def stop() -> str:
        raise StopAgentRun("Enough")

    path = record(make(call("stop"), tools=[stop]))
    assert results(replay(Agent(tools=[stop]), path)) == ["Enough"]
    with pytest.raises(ReplayError, match=r"Ada, request 2: the recording ends before this\.\n  recorded: 1 reply"):
        replay(Agent(tools=[tool(name="stop")(lambda: "Go on")]), path)


def test_no_model_of_any_kind_is_asked(record):
    def build(model):
        return Agent(
            name="all",
            model=model(outage()),
            fallback_models=[model([transfer("helper"), call("update_user_memory", task="Likes sums")], "It is 3")],
            reasoning_model=model(call("add", a=0, b=0), steps("Plan", then="continue"), steps("Check")),
            parser_model=model({"total": 3}),
            memory=Memory(
                model=model(lambda asked: call("add_memory", memory="x") if asked.tools else {"summary": "y"})
            ),
            team=[Agent(name="helper", model=model(call("add", a=1, b=2), "3"), tools=[add])],
            tools=[add],
            response_model=Total,
            enable_agentic_memory=True,
            enable_user_memories=True,
            enable_session_summaries=True,
            add_references=True,
            user_message=lambda message, references: f"{message} {references[0]}",
            retriever=lambda: ["A passage"] if model is ScriptedModel else pytest.fail("It searched."),
        )

    response = replay(build(lambda *_: never()), record(build(ScriptedModel)), strict=True)
    assert response.content == Total(total=3)
    assert [step.title for step in response.extra_data.reasoning_steps] == ["Plan", "Check"]


def test_a_reply_that_no_longer_fits_is_named(record):
    class Sum(BaseModel):
        sum: int

    path = record(make({"total": 3}, response_model=Total))
    with pytest.raises(ReplayError, match="request 1: the recorded reply no longer fits"):
        replay(Agent(response_model=Sum, retries=2), path)


def test_it_starts_from_the_recorded_state_and_touches_neither_the_agent_nor_its_stores(record, tmp_path):
    agent = make(shopper, tools=[buy], session_state={"cart": [], "size": (1, 2)}, read_chat_history=True)
    record(agent, "tea", session_id="s")
    path = record(agent, "jam", session_id="s")

    storage = SqliteStorage(table_name="sessions", db_file=str(tmp_path / "sessions.db"))
    today = replace(agent, model=None, save_response_to_file=str(tmp_path / "answer"), storage=storage)
    before = dict(vars(today))
    assert results(replay(today, path)) == results(replay(today, path)) == ["tea, jam"]
    assert vars(today) == before
    assert today.session_state["cart"] == storage.get_all_session_ids() == []
    assert not (tmp_path / "answer").exists()


def test_an_async_tool_is_replayed_from_an_async_test(record):
    @tool(name="add")
    async def slow(a: int, b: int) -> int:
        await asyncio.sleep(0)
        return a * b

    async def in_a_loop(path):
        return replay(Agent(tools=[slow]), path)

    assert results(asyncio.run(in_a_loop(record(make(call("add", a=2, b=3), "5", tools=[add]))))) == ["6"]


def test_a_member_keeps_todays_state_between_its_tasks(record):
    helper = make(call("buy", item="tea"), "Bought", tools=[buy], name="helper")
    replay(leader := make(transfer("helper"), transfer("helper"), "Done", team=[helper]), record(leader), strict=True)


def test_pauses_are_answered_as_they_were(record):
    asks = tool(requires_confirmation=True)(add)
    fills = tool(name="fill", requires_user_input=True, user_input_fields=["b"])(add)
    outside = tool(name="outside", external_execution=True)(add)

    def sure(context: ToolContext) -> list:
        return [context.confirm("Sure?"), context.confirm("Really?")]

    def answer(approved, edited, rejected, filled, external, question):
        approve(approved, edited, question)
        edited.tool_args, rejected.confirmed, rejected.confirmation_note = {"a": 2, "b": 20}, False, "Too much"
        filled.user_input_schema[1].value, external.result = 40, "From afar"

    calls = [*(call("add", a=a, b=1) for a in (1, 2, 3)), call("fill", a=4), call("outside", a=5, b=1), call("sure")]
    agent = make(calls, "Done", tools=[asks, fills, outside, sure])
    path = record(agent, "Hi", answer, lambda question: setattr(question, "confirmed", False))

    expected = ["2", "22", "The user declined this call. Too much", "44", "From afar", "[True, False]"]
    assert results(replay(agent, path)) == results(replay(agent, path, live="model")) == expected
    with pytest.raises(ReplayError, match=r"call 3, add\(a=3, b=1\): the tool would run a call that nobody approved"):
        replay(replace(agent, tools=[add, fills, outside, sure]), path)


def test_an_answer_that_the_tool_no_longer_takes_is_named(record):
    def edit(waiting):
        waiting.confirmed, waiting.tool_args = True, {"a": 1, "b": 2}

    def build(function):
        return make(call("add", a=1), "Done", tools=[tool(name="add", requires_confirmation=True)(function)])

    path = record(build(lambda a, b=0: a + b), "Hi", edit)
    with pytest.raises(ReplayError, match="no longer takes"):
        replay(build(lambda a: a), path)


@pytest.mark.parametrize("live", ["tools", "model"])
def test_a_pause_with_no_recorded_answer_is_returned(record, live):
    plain = make(call("add", a=1, b=2), "3", tools=[add])
    careful = replace(plain, tools=[tool(requires_confirmation=True)(add)])
    for path in (record(plain), record(careful)):
        assert [str(each) for each in replay(careful, path, live).tools_requiring_confirmation] == ["add(a=1, b=2)"]
    with pytest.raises(ReplayError, match="nobody approved" if live == "tools" else "never ended"):
        replay(plain, path, live)


@pytest.mark.parametrize("live", ["tools", "model"])
def test_sent_messages_come_where_they_came(stage, save, live):
    agent = make(call("add", a=1, b=2), "Too soon", "Done", tools=[tool(requires_confirmation=True)(add)])
    run = stage.submit(agent).send("First")
    stage.work()
    run.send("Don't")
    claim = stage.work_up_to("model")
    outcome = stage.perform(claim)
    run.send("And thanks")
    stage.publish(stage.commit(claim, outcome).outbox)
    stage.work()

    response, original = replay(agent, save(run), live), run.result(0)
    assert [each.text for each in response.messages] == [each.text for each in original.messages]
    assert (response.content, len(response.messages)) == ("Done", 8)


def test_a_cut_run_is_replayed_with_what_it_read_back(record):
    def build():
        model = Windowed(window=2000, context_window=2000, answer=reads_pages(6, 2000, then_the_first=True))
        return Agent(name="reader", model=model, tools=[page], compaction=Compaction(), tool_hooks=[hook])

    def hook(name, proceed, arguments):
        hooked.append(name)
        return proceed(**arguments)

    hooked = []
    path = record(build())
    assert replay(build(), path, strict=True).tools[-1].tool_name == "read_result"
    hooked.clear()
    assert replay(build(), path, live="model").content.startswith("Page 1 begins.")
    assert hooked == []


def test_a_run_that_failed_or_was_cancelled_ends_so_again(stage, record, save):
    agent = make(call("add", a=1, b=2), outage(), tools=[add])
    failed = replay(agent, record(agent))
    assert (failed.status, results(failed)) == (RunStatus.error, ["3"])

    run = stage.submit(agent := make(call("add", a=1, b=2), "3", tools=[add]))
    stage.work_up_to("tool")
    run.cancel()
    stage.work()
    path = save(run)
    assert run.export()["run"]["replies"][0]["calls"][0]["fate"] == "It was interrupted, and may have acted."
    assert replay(agent, path).status is RunStatus.cancelled
    with pytest.raises(ReplayError, match=r"add\(a=1, b=2\) never ended"):
        replay(agent, path, live="model")


def test_a_run_that_now_gets_past_its_failure_says_so(record):
    path = record(broken := make("Hello", instructions=lambda: 1 / 0))
    with pytest.raises(ZeroDivisionError):
        replay(broken, path)
    with pytest.raises(ReplayError, match="0 replies, and then it failed: ZeroDivisionError"):
        replay(mended := replace(broken, instructions=None), path)
    assert replay(mended, path, live="model").messages[0].text == "Hi"


def test_a_workflow_gets_its_signals_and_children_and_does_not_sleep(stage, save):
    writer = make(lambda request: request.messages[-1].text.upper(), name="writer")

    def build(key="paid", child=writer):
        @workflow(name="flow")
        def flow(words: list[str], context: ToolContext) -> dict:
            context.sleep(timedelta(days=3))
            try:
                context.wait_for("never", timeout=60)
            except TimeoutError:
                return {"paid": context.wait_for(key), "said": [each.content for each in context.map(child, words)]}

        return flow

    stage.offer(flow := build(), writer)
    stage.client.signal("paid", 5)
    run = stage.submit(flow, words := list("abcdefghijkl"))
    for _ in range(3):
        stage.work()
        stage.pass_time(timedelta(days=4).total_seconds())
    path = save(run)

    expected = {"paid": 5, "said": [word.upper() for word in words]}
    assert replay(build(child=replace(writer, model=never())), path).content == run.result(0).content == expected
    with pytest.raises(ReplayError, match=r"(?s)flow, its function: this wait isn't in the recording.*'shipped'"):
        replay(build(key="shipped"), path)
    with pytest.raises(ReplayError, match="started by its name"):
        replay(build(child="writer"), path)
    with pytest.raises(ReplayError, match="starts another agent"):
        replay(build(child=replace(writer, name="poet")), path)


def test_a_tool_that_polls_for_ever_is_stopped(record, monkeypatch):
    @tool(name="add")
    def polls(a: int, b: int, context: ToolContext) -> int:
        while True:
            context.sleep(60)

    monkeypatch.setattr("agent_core.testing.live_tools.MOST_NEW_SLEEPS", 5)
    with pytest.raises(ReplayError, match="it has slept 5 times more"):
        replay(Agent(tools=[polls]), record(make(call("add", a=1, b=2), "3", tools=[add])))


@pytest.mark.parametrize("live", ["tools", "model"])
def test_a_fork_is_replayed_from_where_it_began(stage, save, live):
    def shops(request):
        bought = sum(each.role == "tool" for each in request.messages)
        return call("buy", item=["tea", "jam"][bought]) if bought < 2 else "Done"

    agent = make(shops, tools=[buy], instructions="Sell.", reasoning_model=ScriptedModel(steps("Plan")))
    run = stage.submit(agent)
    stage.work()
    fork = run.fork(at=2, message="Quickly")
    stage.work()

    assert fork.export()["run"]["fork"] == {"of": run.run_id, "at": 2}
    response = replay(replace(agent, reasoning_model=never()), save(fork), live)
    assert results(response) == ["tea, jam"]
    assert [each.text for each in response.messages] == [each.text for each in fork.result(0).messages]


PRICES = {}


def test_a_tools_cache_is_neither_read_nor_written(record, tmp_path, monkeypatch):
    @tool(cache_results=True, cache_dir=str(cache := tmp_path / "cache"))
    def price() -> int:
        return PRICES.get("tea", 1999)

    path = record(agent := make(call("price"), "Done", tools=[price]))
    [stored] = cache.glob("*/*")
    monkeypatch.setitem(PRICES, "tea", 20)
    assert results(replay(agent, path)) == ["20"]
    stored.unlink()
    replay(agent, path)
    assert not stored.exists()


def test_a_run_that_ends_sooner_is_returned_unless_the_replay_is_strict(record):
    path = record(make(call("add", a=1, b=2), "It is 3", tools=[add]))
    agent = Agent(tools=[tool(name="add", stop_after_tool_call=True)(lambda a, b: a + b)])
    assert results(replay(agent, path)) == ["3"]
    with pytest.raises(ReplayError, match=r"^Ada, request 1: the run ends sooner\.\n  recorded: 2 replies"):
        replay(agent, path, strict=True)


def test_a_reasoner_that_never_ran_is_named(record):
    with pytest.raises(ReplayError, match=r"^Ada > reasoner, request 1: this run isn't in the recording"):
        replay(Agent(reasoning=True), record(make("Done")))
