"""An answer that the tool can't take is refused, and the run stays paused."""

from datetime import date
from typing import Annotated, Literal

import pytest
from pydantic import AfterValidator

from agent_core import Conflict, RunStatus, tool
from agent_core.testing import call
from tests.scenarios.scripts import make, sent, transfer


@tool(user_input_fields=["seats", "size", "rows", "day", "name", "meal"])
def book(seats: int | None, size: Literal["S", "M"], rows: list[int], day: date, name: str, meal: str = "soup") -> str:
    return repr((seats, size, rows, day.isoformat(), name, meal))


def in_stock(code):
    if code != "A1":
        raise ValueError("it is out of stock")
    return code


def order(code: Annotated[str, AfterValidator(in_stock)], count: int = 1) -> str:
    return f"{count} of {code}"


def fill(paused, **values):
    for field in paused.tools_requiring_user_input[0].user_input_schema:
        field.value = values.get(field.name)
    return paused


@pytest.mark.parametrize("by_a_member", [False, True])
def test_every_wrong_field_is_named_and_the_pause_can_still_be_answered(drive, by_a_member):
    agent = clerk = make(call("book"), "Booked", tools=[book], name="clerk")
    if by_a_member:
        agent = make(transfer("clerk"), "Done", team=[clerk])
    paused = drive(agent)

    with pytest.raises(ValueError) as refusal:
        drive.resume(agent, fill(paused, seats="two", size="XL", rows="1, 2", day=0))
    named = [sentence.split()[0] for sentence in str(refusal.value).split("book: ")[1:]]
    assert named == ["seats", "size", "rows", "day", "name"]

    done = drive.resume(agent, fill(paused, size="M", rows=["1", 2], day=date(2030, 1, 31), name=7))
    assert done.status is RunStatus.completed
    assert sent(clerk).results == ["(None, 'M', [1, 2], '2030-01-31', '7', 'soup')"]


def test_edited_arguments_are_checked_only_if_the_call_is_approved(drive):
    agent = make(call("order", code="A1"), "ok", tools=[tool(order, requires_confirmation=True)])
    paused = drive(agent)
    [asked] = paused.tools

    asked.confirmed, asked.tool_args = True, {"count": "many", "colour": "red"}
    with pytest.raises(ValueError, match=r"code is required.*count must be a whole number.*colour isn't one"):
        drive.resume(agent, paused)
    asked.confirmed = False
    [done] = drive.resume(agent, paused).tools
    assert (done.confirmed, done.tool_args) == (False, {"code": "A1"})


@pytest.mark.parametrize("by_a_member", [False, True])
def test_a_value_that_only_the_tools_own_validator_refuses_pauses_the_call_again(drive, by_a_member):
    agent = clerk = make(call("order"), "ok", tools=[tool(order, user_input_fields=["code"])], name="clerk")
    if by_a_member:
        agent = make(transfer("clerk"), "Done", team=[clerk])
    paused = drive(agent)

    again = drive.resume_stream(agent, fill(paused, code="B2", count=3)).events[-1].tools[-1]
    assert [field.value for field in again.user_input_schema] == ["B2", 3]
    assert again.answer_error == "Bad arguments: code: Value error, it is out of stock"
    drive.resume(agent, fill(paused, code="A1", count=3))
    assert sent(clerk).results == ["3 of A1"]


def test_continue_run_raises_for_such_a_value():
    agent = make(call("order"), "ok", tools=[tool(order, user_input_fields=["code"])])
    paused = agent.run("Hi")

    with pytest.raises(ValueError, match=r"order: .*code: .*out of stock"):
        agent.continue_run(fill(paused, code="B2"))
    assert agent.continue_run(fill(paused, code="A1")).tools[0].result == "1 of A1"


def test_an_edit_that_the_tool_refuses_is_taken_back_with_its_approval(drive):
    agent = make(call("order", code="A1"), "ok", tools=[tool(order, requires_confirmation=True)])
    paused = drive(agent)
    paused.tools[0].confirmed, paused.tools[0].tool_args = True, {"code": "B2"}

    [again] = drive.resume_stream(agent, paused).events[-1].tools
    assert (again.is_paused, again.confirmed, again.tool_args) == (True, None, {"code": "A1"})
    assert "out of stock" in again.answer_error


def test_a_call_that_was_paused_without_its_schema_is_checked_by_its_types_and_then_by_its_tool(drive, monkeypatch):
    agent = make(call("order"), "ok", tools=[tool(order, user_input_fields=["code"])])
    with monkeypatch.context() as patch:  # as release 0.1.0 does
        patch.setattr("agent_core.perform.pausing.parameters_of", lambda *_, **__: None)
        paused = drive(agent)

    with pytest.raises(ValueError, match="count must be a whole number"):
        drive.resume(agent, fill(paused, code="A1", count="many"))
    [again] = drive.resume_stream(agent, fill(paused)).events[-1].tools
    assert again.answer_error == "Bad arguments: code: Field required"
    with pytest.raises(ValueError, match="code is required"):
        drive.resume(agent, fill(paused))


def test_a_tools_own_hook_may_mend_a_value(drive):
    def mend(fc):
        fc.arguments["count"] = {"a dozen": 12}.get(count := fc.arguments["count"], count)

    agent = make(call("order"), "ok", tools=[tool(order, user_input_fields=["code"], pre_hook=mend)])
    paused = drive(agent)
    [again] = drive.resume_stream(agent, fill(paused, code="A1", count="many")).events[-1].tools
    assert again.answer_error.startswith("Bad arguments: count: ")
    assert drive.resume(agent, fill(paused, code="A1", count="a dozen")).tools[0].result == "12 of A1"


def test_an_agents_hook_may_supply_what_a_person_leaves_blank(drive):
    def supply(name, proceed, arguments):
        return proceed(**{"code": "A1", **arguments})

    agent = make(call("order"), "ok", tools=[tool(order, user_input_fields=["code"])], tool_hooks=[supply])
    paused = drive(agent)
    with pytest.raises(ValueError, match="count must be"):
        drive.resume(agent, fill(paused, count="many"))
    assert drive.resume(agent, fill(paused)).tools[0].result == "1 of A1"


def test_rejecting_a_call_that_has_been_approved_is_a_conflict_and_answers_nothing_else(drive):
    calls = [call("order", code="A1", count=count) for count in (1, 2)]
    agent = make(calls, "ok", tools=[tool(order, requires_confirmation=True)])
    paused = drive(agent)
    first, second = paused.tools
    drive.resume(agent, paused, [first.model_copy(update={"confirmed": True})])

    first.confirmed, second.confirmed = False, True
    with pytest.raises(Conflict, match="already been approved"):
        drive.resume(agent, paused)
    first.confirmed = True
    assert [each.result for each in drive.resume(agent, paused).tools] == ["1 of A1", "2 of A1"]


def test_other_values_for_a_call_that_has_been_answered_are_a_conflict(drive):
    tools = [tool(order, requires_confirmation=True), tool(order, name="ask", user_input_fields=["code"])]
    agent = make([call("order", code="A1", count=500), call("ask"), call("order", code="A1")], "ok", tools=tools)
    paused = fill(drive(agent), code="A1")
    approved, filled, last = paused.tools
    approved.confirmed = last.confirmed = True
    drive.resume(agent, paused, [approved, filled])

    edited = approved.model_copy(update={"tool_args": {"code": "A1", "count": 5}})
    refilled = filled.model_copy(deep=True)
    refilled.user_input_schema[1].value = 2
    for late in (edited, refilled):
        with pytest.raises(Conflict, match="already been answered with other values"):
            drive.resume(agent, paused, [late, last])
    assert drive.resume(agent, paused, [approved, filled, last]).status is RunStatus.completed


def test_input_and_an_external_result_record_who_gave_them(drive):
    tools = [tool(order, user_input_fields=["code"]), tool(order, name="outside", external_execution=True)]
    agent = make([call("order"), call("outside", code="A1")], "ok", tools=tools)
    paused = fill(drive(agent), code="A1")
    paused.tools[0].confirmed_by = "stores"
    paused.tools[1].confirmed_by, paused.tools[1].result = "depot", "Sent"

    done = drive.resume(agent, paused).tools
    assert [(each.confirmed_by, bool(each.confirmed_at)) for each in done] == [("stores", True), ("depot", True)]
