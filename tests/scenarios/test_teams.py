"""Leaders and their members."""

import json
import threading

import pytest
from pydantic import BaseModel

from agent_core import BudgetExceeded, File, Image, Reply, Usage, tool
from agent_core.testing import call
from tests.scenarios.scripts import add, in_order, make, outage, sent, transfer
from tests.support.drivers import PATIENCE


def test_a_member_gets_its_task_and_nothing_of_the_leaders_conversation(drive):
    member = make("Paid", name="Billing Desk (EU)", role="Handles bills", tools=[add])
    handoff = transfer("billing_desk_eu", "TASK", additional_information="HINT")
    leader = make(handoff, "Done", team=[member, make(name=None)], team_response_separator="|")
    assert drive(leader, "PRIVATE").content == "Done"
    assert list(sent(leader).tools) == ["transfer_task_to_billing_desk_eu", "transfer_task_to_agent_1"]
    assert in_order(sent(leader).system, "Billing Desk (EU)", "Handles bills", "add")
    assert sent(leader).results == ["Paid|"]
    assert (sent(member).roles, "Handles bills" in sent(member).system) == (["system", "user"], True)
    assert in_order(sent(member).texts[1], "TASK", "A line", "HINT")
    assert "PRIVATE" not in sent(member).text


def test_without_transfer_instructions_only_the_tools_remain(drive):
    leader = make(team=[make(name="Bo")], add_transfer_instructions=False)
    drive(leader)
    assert (sent(leader).system, list(sent(leader).tools)) == ("", ["transfer_task_to_bo"])


def test_a_team_three_deep_shows_its_members_events_but_not_their_text(drive):
    clerk = make(call("add", a=1, b=2), "Three", name="Clerk", tools=[add])
    desk = make(transfer("clerk"), "It is three", name="Desk", team=[clerk])
    leader = make(transfer("desk"), "Done", team=[desk])
    streamed = drive.stream(leader)
    started = streamed.of("RunStarted")
    assert [event.agent_name for event in started] == ["Ada", "Desk", "Clerk"]
    assert [event.parent_run_id for event in started] == [None, started[0].run_id, started[1].run_id]
    assert [event.tool.result for event in streamed.of("ToolCallCompleted")] == ["3", "Three\n", "It is three\n"]
    assert streamed.text == "Done"


def test_handoffs_of_one_reply_run_side_by_side(drive):
    both = threading.Barrier(2 if drive.side_by_side else 1, timeout=PATIENCE)

    def meet() -> str:
        both.wait()
        return "met"

    team = [make(call("meet"), name, name=name, tools=[meet]) for name in ("Bo", "Cy")]
    leader = make([transfer("bo"), transfer("cy")], "Done", team=team)
    drive(leader)
    assert [sent(member).results for member in team] == [["met"], ["met"]]
    assert sent(leader).results == ["Bo\n", "Cy\n"]


def test_a_member_can_respond_directly_with_structured_content(drive):
    class Bill(BaseModel):
        total: int

    member = make({"total": 5}, name="Bo", response_model=Bill, respond_directly=True)
    leader = make(["Asking. ", transfer("bo")], team=[member])
    streamed = drive.stream(leader)
    assert streamed.text == streamed.response.content == 'Asking. {"total":5}\n'
    assert len(leader.model.requests) == 1


def test_a_members_failure_is_a_tool_error_after_its_own_retries(drive):
    member = make(outage(), name="Bo", retries=1, delay_between_retries=0, respond_directly=True)
    leader = make(transfer("bo"), "Sorry", team=[member])
    response = drive(leader)
    assert (response.content, response.tools[0].tool_call_error, len(member.model.requests)) == ("Sorry", True, 2)
    assert "The model is down." in sent(leader).results[0]


def test_members_share_the_team_data_and_the_user(drive):
    def peek(agent) -> str:
        return json.dumps(agent.team_data | {"user": agent.user_id})

    member = make(call("peek"), "ok", name="Bo", tools=[peek])
    response = drive(make(transfer("bo"), "ok", team=[member], team_data={"region": "EU"}), user_id="ann")
    leader = {"leader_session_id": "s", "leader_agent_id": response.agent_id, "leader_run_id": response.run_id}
    assert json.loads(sent(member).results[0]) == {"region": "EU", "user": "ann", **leader}


def test_a_member_has_one_session_for_each_session_of_its_leader(drive):
    def delegate(request):
        last = request.messages[-1]
        return "ok" if last.role == "tool" else transfer("bo", last.text)

    member = make(name="Bo", add_history_to_messages=True)
    leader = make(delegate, team=[member])
    for session, task in [("a", "FIRST"), ("b", "PRIVATE"), ("a", "SECOND")]:
        drive(leader, task, session_id=session)
    assert [text.split()[0] for text in sent(member).texts] == ["FIRST", "ok", "SECOND"]


def test_members_tokens_count_towards_the_leaders_budget(drive):
    member = make(Reply("Long", usage=Usage(output_tokens=5000)), name="Bo")
    leader = make(transfer("bo"), "Done", team=[member], token_budget=1000)
    with pytest.raises(BudgetExceeded):
        drive(leader)
    assert len(leader.model.requests) == 1


def test_members_and_tools_run_on_their_own_queues(drive):
    member = make(call("add", a=1, b=2), "Three", name="Bo", queue="experts", tools=[tool(queue="sums")(add)])
    assert drive(make(transfer("bo"), "Done", team=[member])).tools[0].result == "Three\n"
    assert drive.queues == ({"agents", "experts", "sums"} if drive.on_workers else set())


def test_a_cycle_is_refused_by_name(drive):
    leader = make(team=[member := make(name="Bo")])
    member.team = [leader]
    with pytest.raises(drive.refusal, match="'Ada' -> 'Bo' -> 'Ada'"):
        drive(leader)


def test_a_team_past_the_depth_limit_is_refused(drive):
    leader = make()
    for _ in range(9):
        leader = make(team=[leader])
    with pytest.raises(drive.refusal, match="MAX_TEAM_DEPTH"):
        drive(leader)


def test_members_get_this_runs_attachments_and_one_that_refuses_them_is_told_so(drive):
    def text_only(request):
        return outage(400) if request.messages[0].media else "I can't see it."

    scan, bill = Image(content=b"\x89PNG scan"), File(content=b"%PDF bill")
    part = {"type": "image_url", "image_url": {"url": "data:image/png;base64,AA=="}}
    reader, blind = make("Read.", name="reader"), make(text_only, name="blind")
    head = make(transfer("reader"), "Passed on.", name="head", team=[reader])
    leader = make([transfer("head"), transfer("blind")], "ok", team=[head, blind], add_history_to_messages=True)
    response = drive(leader, ["The total?", part], images=[scan], files=[bill])
    task, parts = sent(reader).messages
    assert (task.media, parts.content, "The total?" in task.text) == ([scan, bill], [part], False)
    assert ("attached" in sent(blind).text, response.tools[1].result) == (True, "I can't see it.\n")
    drive(leader, "And now?")
    assert sent(reader).messages[-1].media == []
