"""What a session keeps, and who sees it."""

import json
import time
from collections import Counter

import pytest

from agent_core import RunResponse, RunStatus, SqliteStorage
from agent_core.testing import ScriptedModel, call
from tests.scenarios.scripts import add, buy, make, outage, sent, shopper


def test_a_response_describes_its_run_and_survives_json(drive):
    model = ScriptedModel(["Adding. ", call("add", a=1, b=2)], "Three", id="abacus")
    agent, began = make(model=model, name="Clerk", agent_id="clerk-1", tools=[add]), int(time.time())
    response = drive(agent)
    assert (response.content, response.content_type, response.status) == ("Adding. Three", "str", RunStatus.completed)
    assert (response.agent_name, response.agent_id, response.session_id) == ("Clerk", "clerk-1", "s")
    assert (response.model, response.model_provider) == ("abacus", "Scripted")
    assert [message.role for message in response.messages] == ["user", "assistant", "tool", "assistant"]
    assert response.formatted_tool_calls == ["add(a=1, b=2)"]
    assert (response.metrics["output_tokens"], len(response.metrics["time"])) == ([2, 1], 2)
    assert response.created_at >= began
    assert RunResponse.from_dict(json.loads(response.to_json())).to_dict() == response.to_dict()
    assert drive.session(agent).memory["runs"] == [response.to_dict()]


def test_a_session_is_stored_with_the_agents_data(drive):
    agent = make(
        user_id="ann",
        session_name="Billing",
        session_state={"n": 1},
        agent_data={"version": 2},
        user_data={"plan": "gold"},
        extra_data={"desk": 4},
        team_data={"region": "EU"},
    )
    response = drive(agent)
    session = drive.session(agent)
    assert (session.user_id, session.agent_id) == ("ann", response.agent_id)
    assert session.agent_data == {"name": "Ada", "version": 2}
    assert (session.user_data, session.extra_data) == ({"plan": "gold"}, {"desk": 4})
    assert session.session_data == {
        "session_name": "Billing",
        "session_state": {"n": 1, "current_session_id": "s", "current_user_id": "ann"},
        "team_data": {"region": "EU"},
    }


def test_the_agents_session_is_the_default_except_on_workers(drive):
    response = drive(make(session_id="home"), session_id=None)
    assert (response.session_id == "home") is not drive.on_workers


def test_another_agent_goes_on_from_the_same_storage(drive, tmp_path):
    def agent(**options):
        storage = SqliteStorage("sessions", db_file=tmp_path / "sessions.db")
        return make(shopper, tools=[buy], storage=storage, add_history_to_messages=True, **options)

    drive(agent(session_state={"cart": []}, extra_data={"a": 1, "b": 1}), "tea")
    later = agent(session_state={"cart": ["unused"], "new": True}, extra_data={"b": 2})
    assert drive(later, "jam").content == "tea, jam"
    assert sent(later, 0).texts == ["tea", "", "tea", "tea", "jam"]
    session = drive.session(later)
    assert (session.state["new"], session.extra_data) == (True, {"a": 1, "b": 2})


def test_prompts_and_tools_see_the_extra_data_over_the_stored_one(drive, tmp_path):
    def peek(agent) -> str:
        return json.dumps(agent.extra_data)

    storage = SqliteStorage("sessions", db_file=tmp_path / "sessions.db")
    drive(make(storage=storage, extra_data={"a": 1, "b": 1}))
    later = make(call("peek"), "ok", tools=[peek], system_message=peek, storage=storage, extra_data={"b": 2})
    drive(later)
    assert sent(later).system == sent(later).results[0] == '{"a": 1, "b": 2}'


def test_each_session_starts_from_its_own_copy_of_the_state(drive):
    agent = make(shopper, tools=[buy], session_state={"cart": ["bag"]})
    carts = [drive(agent, item, session_id=who).content for who, item in [("a", "tea"), ("b", "jam"), ("a", "pie")]]
    assert carts == ["bag, tea", "bag, jam", "bag, tea, pie"]


def test_a_tool_can_delete_a_key_of_the_state(drive):
    def check_out(agent) -> str:
        return str(agent.session_state.pop("cart"))

    agent = make(call("buy", item="tea"), "ok", call("check_out"), "ok", tools=[buy, check_out])
    drive(agent)
    drive(agent)
    assert drive.session(agent).state == {"current_session_id": "s"}


@pytest.mark.parametrize(("key", "value"), [("seen", {1, 2}), (7, "seven")])
def test_state_that_is_not_json_fails_the_run_by_name(drive, tmp_path, key, value):
    def note(agent) -> str:
        agent.session_state[key] = value
        return "noted"

    agent = make(call("note"), "ok", tools=[note], storage=SqliteStorage("sessions", db_file=tmp_path / "s.db"))
    with pytest.raises(drive.raised(TypeError), match=str(key)):
        drive(agent)
    assert [run["status"] for run in drive.session(agent).memory["runs"]] == ["ERROR"]


@pytest.mark.parametrize(("count", "history"), [(0, []), (2, ["b", "B", "c", "C"])])
def test_history_is_the_latest_runs_without_their_system_messages(drive, count, history):
    agent = make("A", "B", "C", "D", system_message="S", add_history_to_messages=True, num_history_runs=count)
    *_, response = [drive(agent, text) for text in "abcd"]
    assert sent(agent).texts == ["S", *history, "d"]
    assert [message.text for message in response.messages if message.from_history] == history


def test_without_history_neither_earlier_runs_nor_the_introduction_are_sent(drive):
    agent = make(introduction="I am Ada")
    drive(agent, "one")
    drive(agent, "two")
    assert sent(agent).texts == ["two"]


def test_a_failed_run_is_stored_but_left_out_of_history(drive):
    def reply(request):
        return {"bad": call("add", a=1, b=2), "3": outage(400)}.get(request.messages[-1].text, "ok")

    agent = make(reply, tools=[add], add_history_to_messages=True, num_history_runs=1)
    drive(agent, "one")
    assert drive.stream(agent, "bad").error.status_code == 400
    drive(agent, "two")
    assert sent(agent).texts == ["one", "ok", "two"]
    assert [run["status"] for run in drive.session(agent).memory["runs"]] == ["COMPLETED", "ERROR", "COMPLETED"]


def test_the_history_tools_give_the_latest_exchanges_and_calls(drive):
    lookups = [call("get_chat_history", num_chats=1), call("get_tool_call_history", num_calls=2)]
    script = [call("add", a=1, b=1), "Two", [call("add", a=2, b=2), call("add", a=3, b=3)], "Ten", lookups, "ok"]
    agent = make(*script, tools=[add], read_chat_history=True, read_tool_call_history=True, user_message_role="human")
    for text in ("one", "two", "three"):
        drive(agent, text)
    chat, calls = map(json.loads, sent(agent).results)
    assert chat == [{"role": "user", "content": "two"}, {"role": "assistant", "content": "Ten"}]
    assert [each["result"] for each in calls] == ["6", "4"]


def test_previous_sessions_are_the_latest_of_the_same_user(drive):
    def reply(request):
        return call("get_previous_session_messages") if request.messages[-1].text == "Recall" else "ok"

    agent = make(reply, search_previous_sessions_history=True, num_history_sessions=1)
    for user, text in [("ann", "old"), ("ann", "recent"), ("bob", "private")]:
        drive(agent, text, user_id=user, session_id=text)
    drive(agent, "Recall", user_id="ann", session_id="now")
    assert [each["content"] for each in json.loads(sent(agent).results[0])] == ["recent", "ok"]
    drive(agent, "Recall", session_id="anonymous")
    assert sent(agent).results == ["[]"]


def test_state_and_context_keep_their_types_between_steps_and_runs(drive):
    def count(agent, product: int) -> str:
        agent.session_state["cart"][product] += 1
        return repr([agent.session_state["cart"], agent.session_state["at"], agent.context, agent.extra_data])

    options = {"session_state": {"cart": Counter(), "at": (1, "\0")}, "extra_data": {"rates": {0.5: None}}}
    agent = make(call("count", product=7), call("count", product=7), "ok", tools=[count], **options)
    drive(agent, context={"span": (1, 2)})
    kept = [Counter({7: 4}), (1, "\0"), {"span": (1, 2)}, {"rates": {0.5: None}}]
    assert drive(agent, context={"span": (1, 2)}).tools[1].result == repr(kept)
    assert repr(drive.session(agent).session_data["session_state"]["cart"]) == "Counter({7: 4})"
