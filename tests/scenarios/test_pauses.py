"""Runs that wait for a person."""

from datetime import date

import pytest

from agent_core import Function, RunStatus, ToolExecution, Toolkit, tool
from agent_core.testing import ScriptedModel, call
from tests.scenarios.scripts import add, buy, make, sent, steps, transfer


@pytest.fixture
def paid():
    return []


@pytest.fixture
def refund(paid):
    @tool(requires_confirmation=True)
    def refund(amount: int) -> str:
        paid.append(amount)
        return f"Paid {amount}"

    return refund


def approved(response):
    for each in response.tools_requiring_confirmation:
        each.confirmed = True
    return response


def test_an_approved_call_runs_once_in_the_same_run(drive, paid):
    @tool(requires_confirmation=True)
    def refund(amount: int) -> str:
        paid.append(amount)
        return "Paid"

    agent = make(["Wait. ", call("refund", amount=5), call("add", a=1, b=2)], "Done.", tools=[refund, add])
    paused = drive(agent)
    assert (paused.is_paused, paid, [each.result for each in paused.tools]) == (True, [], [None, "3"])

    [asked] = paused.tools_requiring_confirmation
    asked.confirmed, asked.tool_args, asked.confirmed_by = True, {"amount": 2}, "boss"
    done = drive.resume(agent, paused)
    assert (done.run_id, done.content, paid) == (paused.run_id, "Wait. Done.", [2])
    assert sent(agent).texts == ["Hi", "Wait. ", "Paid", "3"]
    assert (done.tools[0].confirmed_by, bool(done.tools[0].confirmed_at)) == ("boss", True)
    assert [run["status"] for run in drive.session(agent).memory["runs"]] == ["COMPLETED"]

    with pytest.raises(RuntimeError):
        drive.resume(agent, paused)
    assert paid == [2]


@pytest.mark.parametrize("answer", [False, None])
def test_a_call_that_is_not_approved_is_declined_with_the_note(drive, refund, paid, answer):
    agent = make(call("refund", amount=5), "Sorry", tools=[refund])
    paused = drive(agent)
    paused.tools[0].confirmed, paused.tools[0].confirmation_note = answer, "Too much"
    assert drive.resume(agent, paused).tools[0].tool_call_error
    assert (paid, "Too much" in sent(agent).results[0]) == ([], True)


def test_an_answer_cannot_name_another_tool(drive, refund, paid):
    agent = make(call("refund", amount=5), "ok", tools=[refund, add])
    paused = drive(agent)
    answer = ToolExecution.from_dict(paused.tools[0].to_dict() | {"confirmed": True, "tool_name": "add", "result": "x"})
    drive.resume(agent, paused, [answer])
    assert sent(agent).results == ["Paid 5"]


def test_calls_left_unanswered_stay_paused(drive, refund, paid):
    agent = make([call("refund", amount=1), call("refund", amount=2)], "ok", tools=[refund])
    paused = approved(drive(agent))
    again = drive.resume(agent, paused, paused.tools[1:])
    assert ([each.tool_args for each in again.tools_requiring_confirmation], paid) == ([{"amount": 1}], [2])
    assert drive.resume(agent, approved(again)).content == "ok"
    assert sent(agent).results == ["Paid 1", "Paid 2"]


def test_events_stop_at_a_pause_and_go_on_after_it(drive, refund):
    agent = make(call("refund", amount=5), "Done", tools=[refund])
    first = drive.stream(agent)
    assert first.kinds == ["RunStarted", "RunPaused"]
    assert (first.events[-1].is_paused, first.events[-1].tools[0].tool_name) == (True, "refund")
    second = drive.resume_stream(agent, approved(first.response))
    assert second.kinds == [
        "RunContinued",
        "ToolCallStarted",
        "ToolCallCompleted",
        "RunResponseContent",
        "RunCompleted",
    ]


def test_a_person_fills_in_what_the_model_never_sees(drive):
    @tool(requires_user_input=True, user_input_fields=["day"])
    def book(room: str, day: date) -> str:
        """Book a room.

        Args:
            day: When.
        """
        return f"{room} on {day:%d.%m.}"

    agent = make(call("book", room="Blue", day="1999-01-01"), "ok", tools=[book])
    paused = drive(agent)
    assert list(sent(agent).tools["book"]["parameters"]["properties"]) == ["room"]
    room, day = paused.tools_requiring_user_input[0].user_input_schema
    assert (room.value, day.value, day.field_type, day.description) == ("Blue", None, date, "When.")
    day.value = date(2030, 1, 2)
    drive.resume(agent, paused)
    assert sent(agent).results == ["Blue on 02.01."]

    other = drive(agent, session_id="other")
    assert other.tools[0].user_input_schema[1].value is None
    other.tools[0].user_input_schema[1].value = "soon"
    with pytest.raises(ValueError, match="book: day must be a date"):
        drive.resume(agent, other)


def test_input_fields_come_from_a_given_schema_too(drive):
    schema = {"type": "object", "properties": {"pin": {"type": "integer"}}}
    agent = make(
        call("unlock"), "ok", tools=[Function("unlock", None, schema, lambda **a: a, user_input_fields=["pin"])]
    )
    paused = drive(agent)
    [pin] = paused.tools_requiring_user_input[0].user_input_schema
    assert (pin.name, pin.field_type) == ("pin", int)
    pin.value = 1234
    assert drive.resume(agent, paused).tools[0].result == "{'pin': 1234}"


def test_an_external_call_needs_its_result(drive):
    agent = make(call("add", a=1, b=2), "ok", tools=[tool(external_execution=True)(add)])
    paused = drive(agent)
    with pytest.raises(ValueError, match="result"):
        drive.resume(agent, paused)
    paused.tools_awaiting_external_execution[0].result = "Done elsewhere"
    drive.resume(agent, paused)
    assert sent(agent).results == ["Done elsewhere"]


def test_a_toolkit_can_make_a_run_pause_twice(drive):
    kit = Toolkit(tools=[buy, add], requires_confirmation_tools=["buy"], external_execution_required_tools=["add"])
    agent = make(call("buy", item="tea"), call("add", a=1, b=2), "ok", tools=[kit])
    again = drive.resume(agent, approved(drive(agent)))
    again.tools_awaiting_external_execution[0].result = "3"
    assert drive.resume(agent, again).status is RunStatus.completed
    assert (sent(agent).results, len(drive.session(agent).memory["runs"])) == (["tea", "3"], 1)


def test_a_paused_run_is_in_the_history_and_continues_with_the_newer_state(drive):
    def reply(request):
        last = request.messages[-1]
        return last.text if last.role == "tool" else call(*last.text.split()[:1], item=last.text.split()[1])

    careful = tool(name="order", requires_confirmation=True)(buy)
    agent = make(reply, tools=[buy, careful], add_history_to_messages=True)
    paused = drive(agent, "order tea")
    drive(agent, "buy jam")
    assert "awaits a person" in sent(agent).results[0]
    assert drive.resume(agent, approved(paused)).content == "jam, tea"


def test_a_pause_deep_in_a_team_reaches_the_caller_and_continues_through_it(drive, refund, paid):
    clerk = make(call("refund", amount=5), "Refunded", name="Clerk", tools=[refund])
    desk = make(transfer("clerk"), "Settled", name="Desk", team=[clerk])
    other = make("Noted", name="Other")
    leader = make([transfer("desk"), transfer("other")], "Done", team=[desk, other])
    streamed = drive.stream(leader)
    assert (len(streamed.of("RunPaused")), paid) == (1, [])
    assert [each.tool_name for each in streamed.response.tools_requiring_confirmation] == ["refund"]

    assert drive.resume(leader, approved(streamed.response)).content == "Done"
    assert (paid, sent(leader).results) == ([5], ["Settled\n", "Noted\n"])
    assert [len(each.model.requests) for each in (leader, desk, clerk, other)] == [2, 2, 2, 1]


def test_two_paused_members_can_be_answered_one_at_a_time(drive, refund, paid):
    team = [make(call("refund", amount=n), f"Paid {n}", name=f"M{n}", tools=[refund]) for n in (1, 2)]
    leader = make([transfer("m1"), transfer("m2")], "Done", team=team)
    paused = approved(drive(leader))
    again = drive.resume(leader, paused, paused.tools_requiring_confirmation[1:])
    assert (again.is_paused, paid) == (True, [2])
    assert (drive.resume(leader, approved(again)).content, paid) == ("Done", [2, 1])


def test_the_reasoner_cannot_skip_an_approval(drive, refund, paid):
    thinker = ScriptedModel(call("refund", amount=5), steps("Refund"), id="thinker")
    agent = make("Done", tools=[refund], reasoning_model=thinker)
    paused = drive(agent)
    assert (paused.is_paused, paid) == (True, [])
    done = drive.resume(agent, approved(paused))
    assert (done.content, paid, sent(thinker).results) == ("Done", [5], ["Paid 5"])


def test_nobody_is_asked_about_a_call_that_could_not_run(drive):
    def pay(invoice: int, accounts: list[str]) -> str:
        return "Paid."

    pauses = {"requires_confirmation": True, "external_execution": True, "user_input_fields": ["accounts"]}
    tools = [tool(pay, name=name, **{name: value}) for name, value in pauses.items()]
    bad = [call(name, invoice="the last one") for name in pauses]
    good = [call("external_execution", invoice="7", accounts='["a"]'), call("user_input_fields", invoice=7)]
    agent = make(bad, good, tools=tools)
    waiting = [each.tool_args for each in drive(agent).tools if each.is_paused]
    assert [result.startswith("Bad arguments: invoice: ") for result in sent(agent).results] == [True] * 3
    assert waiting == [{"invoice": 7, "accounts": ["a"]}, {"invoice": 7}]
