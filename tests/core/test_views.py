"""What becomes of the edits that user code makes to the `agent` it receives."""

from agent_core.testing import call
from tests.scenarios.scripts import add, make


class Array:
    """Compares as NumPy's arrays and pandas' tables do."""

    __hash__ = None

    def __eq__(self, other):
        return self

    def __bool__(self):
        raise ValueError("The truth value of an array is ambiguous.")


def test_state_in_one_process_may_hold_arrays_and_keeps_a_change_of_type():
    def tick(agent):
        agent.session_state["done"]["steps"] = [True]

    state = {"table": Array(), "done": {"steps": [1]}}
    agent = make(call("tick"), "ok", tools=[tick], session_state=state)
    assert [agent.run("Go").content for _ in range(2)] == ["ok", "ok"]
    assert agent.session_state["done"]["steps"][0] is True


def test_edits_outside_the_state_reach_no_other_run_and_each_is_logged(caplog):
    def meddle(agent):
        agent.instructions.append("Call me Ann.")
        agent.agent_data["seen"].append("Ann")
        agent.extra_data["desk"] = 5
        agent.team_data = {"region": "EU"}
        agent.add_tool(add)
        agent.session_state["kept"] = True

    data = {"agent_data": {"seen": []}, "extra_data": {"desk": 4}, "user_data": {"table": Array()}}
    agent = make(call("meddle"), "ok", tools=[meddle], instructions=["Be brief."], **data)
    agent.run("Go")
    assert (agent.instructions, agent.agent_data, agent.session_state["kept"]) == (["Be brief."], {"seen": []}, True)
    warned = {record.args[1] for record in caplog.records if "isn't kept" in record.message}
    assert warned == {"instructions", "agent_data", "extra_data", "team_data", "tools"}
