"""Today's model and prompts against the recorded results."""

from dataclasses import replace

import pytest

from agent_core import Agent, Image, Memory, ModelProviderError, StopAgentRun, ToolCall, tool, workflow
from agent_core.testing import ReplayError, ScriptedModel, call, replay
from tests.scenarios.scripts import add, buy, make, outage, sent, transfer


def forbidden(*_):
    pytest.fail("A tool or a hook ran.")


@tool(name="add", pre_hook=forbidden, rate_limit="1/day")
def unrun(a: int, b: float) -> int:
    forbidden()


def today(*script, **options):
    return make(*script, **{"tools": [unrun], "tool_hooks": [forbidden], **options})


@pytest.fixture
def sums(record):
    return record(make([call("add", a=1, b=2), call("add", a=3, b=4)], "3 and 7", tools=[add]))


def test_calls_match_by_name_and_arguments_alone(sums):
    agent = today(ToolCall("add", '{"b": 4.0, "a": 3}', "other"), call("add", a=1, b=2), "7 and 3")
    response = replay(agent, sums, live="model")
    assert (response.content, sent(agent).results) == ("7 and 3", ["7", "3"])


def test_an_answer_that_comes_sooner_is_returned(sums):
    assert replay(today("I can't add."), sums, live="model").content == "I can't add."


@pytest.mark.parametrize(
    ("second", "problem", "now"),
    [
        (call("add", a=1, b=5), "this call has no recorded result.", "add(a=1, b=5)"),
        (call("divide"), "this call has no recorded result.", "divide()"),
        (call("add", a=1, b=2), "this call is made more often than it was.", "add(a=1, b=2)"),
    ],
)
def test_a_call_with_no_recorded_result_is_named_and_not_retried(sums, second, problem, now):
    agent = today(call("add", a=1, b=2), second, "Done", retries=3, fallback_models=[ScriptedModel("Spare")])
    with pytest.raises(ReplayError) as raised:
        replay(agent, sums, live="model")
    assert str(raised.value).splitlines() == [
        f"Ada, request 2, call 1: {problem}",
        "  recorded: add(a=1, b=2), add(a=3, b=4)",
        f"  now:      {now}",
    ]
    assert len(agent.model.requests) == 2


def test_todays_failure_is_raised(sums):
    with pytest.raises(ModelProviderError, match="down"):
        replay(today(outage()), sums, live="model")


def test_todays_prompt_gets_what_the_recorded_run_began_with(record):
    def take_notes(request):
        return call("add_memory", memory="Likes tea") if request.tools else {"summary": "About tea"}

    agent = make(
        "Noted",
        memory=Memory(model=ScriptedModel(take_notes)),
        enable_user_memories=True,
        enable_session_summaries=True,
        add_history_to_messages=True,
        add_state_in_messages=True,
        add_datetime_to_instructions=True,
        add_references=True,
        retriever=lambda: ["A passage"],
        introduction="Hello",
        instructions="Be rude to {tier} users in {region}.",
    )
    record(
        replace(agent, extra_data={"region": "EU"}),
        "I like tea",
        session_id="s",
        user_id="u1",
        session_state={"tier": "gold"},
    )
    path = record(agent, "And this?", session_id="s", user_id="u1", images=[Image(content=b"picture")])
    original = sent(agent)
    path.write_text(path.read_text().replace('"time": "2', '"time": "1'))

    mended = replace(
        agent, model=ScriptedModel("Nice"), instructions="Be kind to {tier} users in {region}.", retriever=forbidden
    )
    assert replay(mended, path, live="model").user_id == "u1"
    assert all(each in original.system for each in ("gold users in EU", "Likes tea", "About tea"))
    assert sent(mended).text == original.text.replace("rude", "kind").replace("The time is 2", "The time is 1")
    assert sent(mended).messages[-1].images == [Image(content=b"picture")]
    assert mended.get_user_memories("u1") == []


def test_a_result_brings_its_state_edits_its_messages_and_its_stop(record):
    def check_out() -> str:
        raise StopAgentRun("Closed", agent_message="We are closed.")

    def tools(agent):
        return [buy, check_out] if agent.session_state.get("cart") == ["tea", "jam"] else [buy]

    agent = make(call("buy", item="tea"), call("buy", item="jam"), call("check_out"), tools=tools)
    response = replay(agent, record(agent), live="model")
    assert [each.text for each in response.messages[-2:]] == ["Closed", "We are closed."]


def test_a_member_runs_on_its_own_model_whatever_the_words_of_its_task(record):
    helper = make(call("add", a=1, b=2), "3", tools=[add], name="helper")
    path = record(make(transfer("helper", "Add them"), "It is 3", team=[helper]))

    def leader(*script):
        return make(transfer("helper", "Sum them"), "Done", team=[today(*script, name="helper")])

    assert replay(leader(call("add", a=1, b=2), "Three"), path, live="model").tools[0].result == "Three\n"
    with pytest.raises(ReplayError, match=r"^Ada > helper, request 1, call 1: this call has no recorded result"):
        replay(leader(call("add", a=2, b=2), "Four"), path, live="model")


def test_a_workflow_in_the_team_counts_as_a_tool(record):
    @workflow
    def shout(text: str) -> str:
        return text.upper()

    def quiet(text: str) -> str:
        forbidden()

    path = record(make(transfer("shout", "hi"), "Done", team=[shout]))

    def leader(task):
        return Agent(model=ScriptedModel(transfer("shout", task), "Done"), team=[workflow(quiet, name="shout")])

    assert replay(leader("hi"), path, live="model").tools[0].result == "HI\n"
    with pytest.raises(ReplayError, match="Ada > shout, its function: this message has no recorded result"):
        replay(leader("ho"), path, live="model")


@pytest.mark.parametrize("prepared", [True, False])
@pytest.mark.parametrize(
    "said",
    [
        [("system", "Be brief."), ("user", "Tea?"), ("assistant", "Yes."), ("user", "Jam?")],
        [("user", [{"type": "text", "text": "Tea?"}, {"type": "image_url", "image_url": {"url": "https://a.test/b"}}])],
    ],
)
def test_a_run_that_was_given_only_messages_sends_those_again(stage, save, said, prepared):
    run = stage.submit(make("No."), None, messages=[{"role": role, "content": content} for role, content in said])
    if prepared:
        stage.work()
    replay(agent := make("No."), save(run), live="model")
    assert [(each.role, each.content) for each in agent.model.requests[0].messages] == said
