"""What an `Agent` shows of its runs, and carries from one to the next."""

import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from agent_core import RunResponse, SqliteStorage, tool
from agent_core.testing import ScriptedModel, call
from tests.scenarios.scripts import add, buy, make, outage, sent, shopper
from tests.support.drivers import PATIENCE


def test_ids_are_made_once_and_the_latest_run_is_shown():
    agent = make()
    first, second = agent.run("one"), agent.run("two")
    assert (first.agent_id, first.session_id) == (second.agent_id, second.session_id)
    assert (agent.agent_id, agent.session_id) == (first.agent_id, first.session_id)
    assert agent.run_response is second
    assert first.run_id != second.run_id == agent.run_id


def test_a_runs_options_last_for_that_run():
    agent = make(lambda request: outage() if request.attempt == 1 else "ok", delay_between_retries=0)
    assert len(list(agent.run("Hi", stream=True, stream_intermediate_steps=True, retries=1, user_id="ann"))) == 4
    response = agent.run("Hi", retries=1)
    assert (type(response), response.user_id) == (RunResponse, None)
    with pytest.raises(type(outage())):
        agent.run("Hi")


def test_a_user_who_names_no_session_never_gets_another_users():
    agent = make()
    ann, bob = (agent.run("Hi", user_id=user).session_id for user in ("ann", "bob"))
    assert ann != bob
    agent.run("Hi", user_id="cy", session_id="cys")
    assert [agent.run("Hi", user_id=user).session_id for user in ("bob", "ann")] == [bob, ann]


def test_a_session_that_the_program_set_is_for_every_user():
    agent = make(session_id="lobby")
    assert [agent.run("Hi", user_id=user).session_id for user in ("ann", "bob")] == ["lobby", "lobby"]


def test_the_program_can_edit_the_state_between_runs_of_a_session():
    agent = make(shopper, tools=[buy], session_state={"cart": []})
    agent.run("tea")
    agent.session_state["cart"].append("jam")
    assert agent.run("pie").content == "tea, jam, pie"
    agent.session_state["cart"].append("private")
    assert agent.run("egg", session_id="other").content == "egg"


def test_a_state_that_the_program_writes_anew_starts_later_sessions():
    agent = make(shopper, tools=[buy], session_state={"cart": []})
    agent.run("tea")
    agent.session_state = {"cart": ["bag"]}
    assert [agent.run("jam", session_id=session).content for session in "ab"] == ["bag, jam", "bag, jam"]


def test_the_program_can_edit_the_state_during_a_pause():
    agent = make(shopper, tools=[tool(requires_confirmation=True)(buy)], session_state={"cart": []})
    agent.run("tea").tools[0].confirmed = True
    agent.session_state["cart"].append("gift")
    assert agent.continue_run().content == "gift, tea"


def test_a_paused_stream_can_be_continued_from_inside_its_loop():
    agent = make(call("add", a=1, b=2), "Three", tools=[tool(requires_confirmation=True)(add)])
    for event in agent.run("Hi", stream=True):
        assert agent.is_paused
        event.tools[0].confirmed = True
        agent.continue_run()
    assert (agent.is_paused, agent.run_response.content, sent(agent).results) == (False, "Three", ["3"])


def test_editing_a_response_does_not_rewrite_history():
    agent = make(add_history_to_messages=True)
    agent.run("one").messages[0].content = "edited"
    agent.run("two")
    assert sent(agent).texts == ["one", "ok", "two"]


def test_tools_change_from_the_next_run_on():
    def grow() -> None:
        agent.add_tool(add)

    agent = make(call("grow"), "ok", "ok", tools=[grow])
    agent.run("Hi")
    assert list(sent(agent).tools) == ["grow"]
    agent.run("Hi")
    assert list(sent(agent).tools) == ["grow", "add"]
    agent.set_tools([buy])
    agent.run("Hi")
    assert list(sent(agent).tools) == ["buy"]


def test_a_sessions_messages_are_one_system_message_then_each_runs_own():
    agent = make(system_message="S", add_history_to_messages=True, add_messages=[{"role": "user", "content": "q"}])
    for session, text in [("a", "one"), ("b", "other"), ("a", "two")]:
        agent.run(text, session_id=session)
    assert [message.text for message in agent.get_messages_for_session()] == ["S", "one", "ok", "two", "ok"]
    assert agent.get_messages_for_session("unknown") == []


@pytest.mark.parametrize("in_threads", [False, True])
def test_runs_at_once_on_one_agent_keep_their_users_apart(in_threads):
    def mine(agent) -> str:
        everyone.wait()
        return buy(agent, agent.user_id)

    async def gather():
        return await asyncio.gather(*(agent.arun("Hi", user_id=user) for user in users))

    users = [f"user {number}" for number in range(8)]
    everyone = threading.Barrier(len(users), timeout=PATIENCE)
    agent = make(call("mine"), "ok", tools=[mine], session_state={"cart": []})
    with ThreadPoolExecutor(len(users)) as pool:
        runs = pool.map(lambda user: agent.run("Hi", user_id=user), users) if in_threads else asyncio.run(gather())
        assert [run.tools[0].result for run in runs] == users


def test_overlapping_runs_of_a_session_keep_each_others_changes(tmp_path):
    def note(agent, key: str) -> None:
        both.wait()
        agent.session_state[key] = True

    def reply(request):
        return "ok" if request.messages[-1].role == "tool" else call("note", key=request.messages[-1].text)

    both, storage = threading.Barrier(2, timeout=PATIENCE), SqliteStorage("sessions", db_file=tmp_path / "s.db")
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(lambda key: make(reply, tools=[note], storage=storage, session_id="s").run(key), "ab"))
    session = storage.read("s")
    assert (sorted(session.state), len(session.memory["runs"])) == (["a", "b", "current_session_id"], 2)


def test_first_runs_that_overlap_do_not_put_back_the_initial_state(tmp_path):
    async def meanwhile(request):
        await make(shopper, tools=[buy], **shared).arun("tea")
        return "ok"

    storage = SqliteStorage("sessions", db_file=tmp_path / "s.db")
    shared = {"storage": storage, "session_id": "s", "session_state": {"cart": []}}
    make(meanwhile, **shared).run("Hi")
    assert storage.read("s").state["cart"] == ["tea"]


@pytest.mark.parametrize("name", ["../escaped", "/escaped", "..", ".", "a/../../escaped", "..\\escaped", "~", "a\0"])
def test_no_id_leads_a_saved_response_out_of_its_folder(tmp_path, name):
    pattern = str(tmp_path / "out" / "{user_id}" / "{session_id}")
    make(save_response_to_file=pattern).run("Hi", user_id=name, session_id=name)
    [saved] = [path for path in tmp_path.rglob("*") if path.is_file()]
    assert (saved.parent.parent, saved.read_text()) == (tmp_path / "out", "ok")


def test_a_response_that_cannot_be_saved_fails_its_run(tmp_path):
    (tmp_path / "taken").touch()
    agent = make(save_response_to_file=str(tmp_path / "taken" / "out.md"))
    with pytest.raises(OSError, match="taken"):
        agent.run("Hi")
    assert agent.run_response.status == "ERROR"


def test_a_move_to_a_fallback_is_logged_once(caplog):
    spare = ScriptedModel(call("add", a=1, b=2), "ok", id="spare")
    run_id = make(outage(404), tools=[add], fallback_models=[spare]).run("Hi").run_id
    assert caplog.messages == [f"Run {run_id} has moved to the fallback model spare."]
