"""Continuing a paused run from somewhere else."""

import json
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from agent_core import Conflict, SqliteStorage, ToolExecution, UnknownRun, UserInputField, tool
from agent_core.testing import call
from tests.scenarios.scripts import add, buy, make, sent, shopper
from tests.support.drivers import PATIENCE

careful_buy = tool(requires_confirmation=True)(buy)

PAUSE = """
import sys
from agent_core import Image, SqliteStorage, tool
from tests.scenarios.scripts import buy, make, shopper

agent = make(shopper, tools=[tool(requires_confirmation=True)(buy)], session_state={"cart": ["bag"]})
agent.storage = SqliteStorage("sessions", db_file=sys.argv[1])
print(agent.run("tea", user_id="ann", session_id="s", images=[Image(content=b"png")]).to_json())
"""


def test_another_process_continues_with_nothing_lost(tmp_path, pytestconfig):
    path = tmp_path / "sessions.db"
    paused = json.loads(subprocess.check_output([sys.executable, "-c", PAUSE, path], cwd=pytestconfig.rootpath))
    answers = [ToolExecution.from_dict(each | {"confirmed": True}) for each in paused["tools"]]
    agent = make(shopper, tools=[careful_buy], storage=SqliteStorage("sessions", db_file=path))
    done = agent.continue_run(run_id=paused["run_id"], updated_tools=answers, session_id="s")
    assert (done.run_id, done.content, done.user_id) == (paused["run_id"], "bag, tea", "ann")
    assert (agent.session_id, agent.session_state["current_user_id"]) == ("s", "ann")
    assert sent(agent).messages[0].images[0].content == b"png"


def test_of_two_approvals_at_once_one_wins(storage):
    def approve(_):
        events = make(shopper, tools=[careful_buy], storage=storage).continue_run(paused, stream=True)
        both.wait()  # each has found the run paused
        try:
            return bool(list(events))
        except Conflict:
            return False

    both = threading.Barrier(2, timeout=PATIENCE)
    paused = make(shopper, tools=[careful_buy], storage=storage).run("tea", session_id="s")
    paused.tools[0].confirmed = True
    with ThreadPoolExecutor(2) as pool:
        assert sorted(pool.map(approve, range(2))) == [False, True]
    assert storage.read("s").state["cart"] == ["tea"]


def test_mistakes_in_continuing_leave_the_run_paused(storage):
    agent = make(shopper, tools=[careful_buy], storage=storage)
    with pytest.raises(UnknownRun):
        agent.continue_run()
    paused = agent.run("tea", user_id="ann")
    paused.tools[0].confirmed = True
    right = {"run_id": paused.run_id, "updated_tools": paused.tools}
    for mistake, error in [
        ({"updated_tools": None}, ValueError),
        ({"updated_tools": [ToolExecution(tool_call_id="other", confirmed=True)]}, Conflict),
        ({"run_id": "unknown"}, UnknownRun),
        ({"session_id": "other"}, UnknownRun),
        ({"user_id": "bob"}, UnknownRun),
        ({"retries": -1}, ValueError),
    ]:
        with pytest.raises(error):
            agent.continue_run(**right | mistake)
    assert agent.continue_run(**right).content == "tea"


def test_a_tool_removed_during_the_pause_becomes_a_tool_error(storage):
    paused = make(shopper, tools=[careful_buy], storage=storage).run("tea")
    paused.tools[0].confirmed = True
    assert "no tool 'buy'" in make(shopper, tools=[add], storage=storage).continue_run(paused).content


def test_a_member_removed_during_the_pause_becomes_a_tool_error(storage):
    member = make(call("buy", item="tea"), name="Bo", tools=[careful_buy])
    script = call("transfer_task_to_bo", task_description="Buy", expected_output="A cart"), "Sorry"
    paused = make(*script, team=[member], storage=storage).run("Hi")
    paused.tools[0].confirmed = True
    done = make(*script, storage=storage).continue_run(paused)
    assert (done.content, "no longer has the member" in done.tools[0].result) == ("Sorry", True)


def test_a_stored_type_is_never_evaluated():
    assert UserInputField.from_dict({"name": "a", "field_type": "1 + 1"}).field_type == "1 + 1"


def test_naming_one_session_never_answers_the_pause_of_another():
    agent = make(call("add", a=1, b=2), "3", tools=[tool(requires_confirmation=True)(add)])
    agent.run("Hi", session_id="ann's")
    agent.run("Hi", session_id="bob's")
    with pytest.raises(UnknownRun, match="isn't in session"):
        agent.continue_run(session_id="ann's")
    assert agent.is_paused
