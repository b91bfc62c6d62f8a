"""Calls that were planned before a deploy made their tool stricter."""

import pytest

from agent_core import tool
from agent_core.testing import call
from tests.scenarios.scripts import make, sent, transfer


@pytest.fixture
def paid():
    return []


@pytest.fixture(params=["sync", "async"])
def refund(request, paid):
    def pay(amount: int) -> str:
        paid.append(amount)
        return f"Paid {amount}"

    async def pay_async(amount: int) -> str:
        return pay(amount)

    return tool(name="refund")(pay if request.param == "sync" else pay_async)


def deploying(function, **options):
    """A tool that changes the options of `function`. It takes `agent`, so a later call that does too waits for it."""

    def deploy(agent) -> str:
        vars(function).update(options)
        return "Deployed"

    function.pre_hook = lambda agent: None
    return deploy


def confirmed(response):
    for each in response.tools_requiring_confirmation:
        each.confirmed = True
    return response


def test_a_planned_call_pauses_for_the_approval_that_its_tool_now_needs(drive, refund, paid):
    deploy = deploying(refund, requires_confirmation=True)
    agent = make([call("deploy"), call("refund", amount=5)], "Done", tools=[deploy, refund])
    first = drive.stream(agent)
    assert ([str(each) for each in first.response.tools_requiring_confirmation], paid) == (["refund(amount=5)"], [])
    confirmed(first.response)
    second = drive.resume_stream(agent, first.response)
    assert (second.response.content, paid) == ("Done", [5])
    assert (len(first.of("ToolCallStarted")), second.of("ToolCallStarted")) == (2, [])


def test_a_members_planned_call_pauses_its_leader_and_can_be_declined(drive, refund, paid):
    deploy = deploying(refund, requires_confirmation=True)
    clerk = make([call("deploy"), call("refund", amount=5)], "Refused", name="Clerk", tools=[deploy, refund])
    agent = make(transfer("clerk"), "Done", team=[clerk])
    paused = drive(agent)
    assert [each.tool_name for each in paused.tools_requiring_confirmation] == ["refund"]
    assert (drive.resume(agent, paused).content, paid) == ("Done", [])
    assert "declined" in sent(clerk).results[1]


def test_a_call_in_a_backoff_pauses_before_its_next_attempt(drive):
    attempts = []

    @tool(retries=1, delay_between_retries=0)
    async def flaky() -> str:
        attempts.append(flaky.requires_confirmation)
        if not flaky.requires_confirmation:
            flaky.requires_confirmation = True
            raise OSError("Down")
        return "Up"

    agent = make(call("flaky"), "Done", tools=[flaky])
    paused = drive(agent)
    assert (paused.is_paused, attempts) == (True, [False])
    assert drive.resume(agent, confirmed(paused)).tools[0].result == "Up"


def test_an_approved_call_pauses_for_the_input_that_its_tool_now_needs_but_for_no_second_approval(drive, refund, paid):
    refund.requires_confirmation = True
    agent = make(call("refund", amount=5), "Done", tools=[refund])
    paused = drive(agent)
    vars(refund).update(requires_confirmation=False, requires_user_input=True, user_input_fields=["amount"])
    paused = drive.resume(agent, confirmed(paused))
    [field] = paused.tools_requiring_user_input[0].user_input_schema
    assert (field.name, field.value, paused.tools_requiring_confirmation, paid) == ("amount", None, [], [])

    field.value = 2
    vars(refund).update(requires_confirmation=True, requires_user_input=False, user_input_fields=None)
    assert (drive.resume(agent, paused).content, paid) == ("Done", [2])


def test_a_planned_call_never_runs_a_tool_that_is_now_external(drive, refund, paid):
    refund.requires_confirmation = True
    agent = make(call("refund", amount=5), "Done", tools=[refund])
    paused = drive(agent)
    vars(refund).update(requires_confirmation=False, external_execution=True)
    paused = drive.resume(agent, confirmed(paused))
    paused.tools_awaiting_external_execution[0].result = "Paid by hand"
    assert (drive.resume(agent, paused).content, sent(agent).results, paid) == ("Done", ["Paid by hand"], [])


def test_a_planned_call_of_a_tool_that_is_now_at_most_once_runs_once(drive, refund, paid):
    deploy = deploying(refund, at_most_once=True)
    agent = make([call("deploy"), call("refund", amount=5)], "Done", tools=[deploy, refund])
    assert (drive(agent).content, paid) == ("Done", [5])
