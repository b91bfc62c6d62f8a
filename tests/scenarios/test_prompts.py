"""What a model is sent."""

import itertools
import json
from datetime import datetime
from zoneinfo import ZoneInfo

import pytest

from agent_core import Audio, File, Image, Message, ToolContext, Video, tool
from agent_core.testing import call
from tests.scenarios.scripts import add, in_order, make, sent


def test_a_bare_agent_sends_only_the_users_words(drive):
    agent = make(context={"plan": "gold"}, agent_data={"a": "secret"}, user_data={"u": "secret"})
    drive(agent, "  Hello  ")
    request = sent(agent)
    assert (request.roles, request.texts) == (["user"], ["  Hello  "])
    assert (request.tools, request.tool_choice, request.response_format) == ({}, None, None)


def test_the_system_message_has_its_parts_in_order(drive, monkeypatch):
    monkeypatch.setenv("AGENT_CORE_LOCATION", "Porto")
    agent = make(
        description="DESCRIPTION",
        goal="GOAL",
        role="ROLE",
        instructions=["FIRST", "SECOND"],
        markdown=True,
        add_datetime_to_instructions=True,
        add_location_to_instructions=True,
        add_name_to_instructions=True,
        tools=[tool(instructions="TOOL RULES")(add)],
        expected_output="SHAPE",
        additional_context="MORE",
        team=[make(name="Bo")],
        success_criteria="SUCCESS",
    )
    drive(agent)
    system = sent(agent).system
    assert system.startswith("DESCRIPTION")
    assert in_order(system, "GOAL", "ROLE", "You lead", "FIRST", "SECOND", "markdown", "The time is", "Porto", "Ada")
    assert in_order(system, "Ada", "TOOL RULES", "SHAPE", "MORE", "Bo", "SUCCESS")


def test_time_and_place_follow_the_time_zone(drive, monkeypatch):
    monkeypatch.delenv("AGENT_CORE_LOCATION", raising=False)
    zone = "Pacific/Kiritimati"
    agent = make(add_datetime_to_instructions=True, add_location_to_instructions=True, timezone_identifier=zone)
    before = datetime.now(ZoneInfo(zone))
    drive(agent)
    times = [f"{moment:%Y-%m-%d %H:%M}" for moment in (before, datetime.now(ZoneInfo(zone)))]
    assert any(time in sent(agent).system for time in times)
    assert zone in sent(agent).system


@pytest.mark.parametrize(
    "given", ["Be Ada", lambda agent: f"Be {agent.name}", Message(role="system", content="Be Ada")]
)
def test_a_system_message_replaces_the_built_one(drive, given):
    agent = make(system_message=given, description="Unsent", markdown=True)
    drive(agent)
    assert sent(agent).texts == ["Be Ada", "Hi"]


def test_roles_can_be_renamed_and_instructions_computed(drive):
    async def instructions(agent):
        return [f"Serve {agent.user_id}", "Be brief"]

    agent = make(instructions=instructions, system_message_role="developer", user_message_role="customer")
    drive(agent, user_id="ann")
    assert sent(agent).roles == ["developer", "customer"]
    assert in_order(sent(agent).texts[0], "Serve ann", "Be brief")


def test_the_default_messages_can_be_turned_off(drive):
    agent = make(
        description="Unsent",
        create_default_system_message=False,
        context={"plan": "gold"},
        add_context=True,
        create_default_user_message=False,
    )
    drive(agent)
    assert sent(agent).texts == ["Hi"]


def test_examples_history_input_and_further_messages_come_in_that_order(drive):
    examples = [{"role": "user", "content": "q"}, Message(role="assistant", content="a")]
    agent = make(system_message="S", add_messages=examples, introduction="I am Ada", add_history_to_messages=True)
    drive(agent, "one")
    drive(agent, "two", messages=[{"role": "user", "content": "more"}])
    assert sent(agent).texts == ["S", "q", "a", "I am Ada", "one", "ok", "two", "more"]


def test_messages_and_content_parts_are_sent_as_given(drive):
    agent, parts = make(context={"k": "v"}, add_context=True), [{"type": "text", "text": "Hi"}]
    for given in ({"role": "user", "content": "Hi"}, Message(role="user", content="Hi"), parts):
        drive(agent, given)
    assert [request.messages[0].content for request in agent.model.requests] == ["Hi", "Hi", parts]


def test_a_user_message_function_gets_the_input_and_the_references(drive):
    agent = make(
        user_message=lambda agent, message, references: f"{agent.name}: {message} {references[0]['fact']}",
        retriever=lambda query: [{"fact": "{name}"}],
        add_references=True,
    )
    drive(agent)
    assert sent(agent).texts == ["Ada: Hi {name}"]


def test_placeholders_take_state_then_context_then_extra_data_then_the_user(drive):
    agent = make(
        add_state_in_messages=True,
        session_state={"a": "state", "nested": "{b}"},
        context={"a": "context", "b": "context"},
        extra_data={"b": "extra", "c": "extra"},
        description="{a} {b} {c} {user_id} {unknown} {nested}",
        user_message="In {current_session_id}",
    )
    drive(agent, user_id="ann")
    assert sent(agent).texts == ["state context extra ann {unknown} {b}", "In s"]


def test_the_runs_input_is_never_a_template(drive):
    agent = make(context={"password": "hunter2"}, add_state_in_messages=True)
    drive(agent, "Say {password}")
    assert sent(agent).texts == ["Say {password}"]


def test_context_functions_are_called_once_for_each_run(drive):
    def peek(agent) -> str:
        return str(agent.context["ticket"])

    tickets = itertools.count(1)
    context = {"ticket": lambda: next(tickets), "owner": lambda agent: agent.name}
    agent = make(call("peek"), "ok", tools=[peek], context=context, add_context=True)
    drive(agent)
    drive(agent)
    assert json.loads(sent(agent).texts[0].partition("Context:")[2]) == {"ticket": 2, "owner": "Ada"}
    assert sent(agent).results == ["2"]


def test_unresolved_context_keeps_its_functions(drive):
    def peek(agent) -> str:
        return agent.context["greet"]("Ann")

    agent = make(call("peek"), "ok", tools=[peek], context={"greet": "Hello {}".format}, resolve_context=False)
    drive(agent)
    assert sent(agent).results == ["Hello Ann"]


def test_context_that_is_not_json_reaches_tools_but_not_the_model(drive):
    class Pool:
        def __repr__(self):
            return "Pool(password=hunter2)"

    def peek(context: ToolContext) -> str:
        return f"{context.context['pool'] is pool} {context.context['locale']}"

    pool = Pool()
    agent = make(call("peek"), "ok", tools=[peek], context={"pool": lambda: pool}, add_context=True)
    drive(agent, context={"locale": "pt"})
    assert sent(agent).results == ["True pt"]
    assert "hunter2" not in sent(agent).text


def test_a_caller_cannot_replace_the_agents_context(drive):
    agent = make(context={"plan": "free"})
    with pytest.raises(ValueError, match="plan"):
        drive(agent, context={"plan": "gold"})
    assert not agent.model.requests


def test_a_failing_prompt_function_fails_the_run_before_any_request(drive):
    agent = make(instructions=lambda: {}["missing"])
    with pytest.raises(drive.raised(KeyError), match="missing"):
        drive(agent)
    assert not agent.model.requests
    assert drive.session(agent).memory["runs"][0]["status"] == "ERROR"


def test_media_reach_the_model_as_bytes_and_come_back_in_history(drive, tmp_path):
    (path := tmp_path / "menu.pdf").write_bytes(b"%PDF")
    agent = make(add_history_to_messages=True)
    media = {"audio": [Audio(content=b"\xff\0", format="mp3")], "videos": [Video(content=b"mp4")]}
    drive(agent, images=[Image(content=b"png", detail="low")], files=[File(filepath=path)], **media)
    path.unlink()
    drive(agent, "Again")
    asked = sent(agent).messages[0]
    assert [item.content for item in asked.media] == [b"png", b"\xff\0", b"mp4", b"%PDF"]
    assert (asked.images[0].detail, asked.files[0].filename) == ("low", "menu.pdf")


def test_a_missing_media_file_is_an_error(drive, tmp_path):
    with pytest.raises(FileNotFoundError):
        drive(make(), images=[Image(filepath=tmp_path / "gone.png")])
