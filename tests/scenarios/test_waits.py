"""Tools that make steps, sleep and ask, and workflows."""

import asyncio
import time
from contextlib import suppress
from datetime import UTC, date, datetime, timedelta

import pytest
from pydantic import BaseModel

from agent_core import Conflict, RunStatus, StepFailed, ToolContext, tool, workflow
from agent_core.errors import RunFailed
from agent_core.testing import call
from tests.scenarios.scripts import make, sent, transfer

NAP = 0.01


def approving(paused, confirmed=True):
    for each in paused.tools_requiring_confirmation:
        each.confirmed = confirmed
    return paused


def results_of(drive, function, **options):
    agent = make(call(getattr(function, "name", None) or function.__name__), "Done.", tools=[function], **options)
    drive(agent)
    return sent(agent).results


def test_steps_run_once_and_hooks_wrap_every_entry(drive):
    log, keys = [], []

    def work(number, context):
        keys.append(context.idempotency_key)
        return (number, date(2030, 1, 2))

    def hook(name, proceed, arguments):
        try:
            return proceed(**arguments)
        except Exception:
            log.append("caught")
        finally:
            log.append("left")

    @tool(tool_hooks=[hook], pre_hook=lambda: log.append("pre"), post_hook=lambda: log.append("post"))
    async def loop(context: ToolContext) -> list:
        found = []
        for number in range(2):
            found.append(await context.astep("work", work, number, context))
            context.sleep([timedelta(seconds=NAP), datetime(2001, 1, 1, tzinfo=UTC)][number])
        keys.append(context.idempotency_key)
        return found

    agent = make(call("loop"), "Done.", tools=[loop], store_events=True)
    streamed = drive.stream(agent)
    assert sent(agent).results == ["[[0, '2030-01-02'], [1, '2030-01-02']]"]
    assert log == ["pre", "left"] * 3 + ["post"]
    assert len(keys) == len(set(keys)) == 3
    assert [streamed.kinds.count(kind) for kind in ("ToolCallStarted", "ToolCallCompleted")] == [1, 1]
    assert "RunWaiting" not in [event.event for event in streamed.response.events]


def test_a_members_sleep_takes_its_time(drive):
    def nap(context: ToolContext) -> bool:
        began = context.step("clock", time.time)
        context.sleep(0.3)
        return time.time() - began >= 0.29

    member = make(call("nap"), lambda request: request.messages[-1].text, name="Night", tools=[nap])
    drive(leader := make(transfer("night"), "Done.", team=[member]))
    assert sent(leader).results == ["True\n"]


def test_a_reasoners_tool_may_wait_and_keeps_its_state(drive):
    def ponder(agent, context: ToolContext) -> str:
        context.sleep(0.3 if drive.on_workers else NAP)
        agent.session_state["count"] += 1
        return "Pondered."

    thought = {"reasoning_steps": [{"title": "One", "next_action": "final_answer"}]}
    thinker = make(call("ponder"), thought).model
    agent = make("Done.", tools=[ponder], reasoning_model=thinker, session_state={"count": 4})
    assert drive(agent).content == "Done."
    assert drive.session(agent).state["count"] == 5


def test_a_caught_failure_stays_and_a_retry_repeats_only_the_step_that_was_not_caught(drive):
    tries, seen = [], []

    def flaky(name, good_from):
        tries.append(name)
        if tries.count(name) < good_from:
            raise OSError(f"{name} is down")
        return name

    @tool(retries=1, delay_between_retries=0)
    def both(context: ToolContext) -> str:
        try:
            context.step("first", flaky, "first", 2)
        except StepFailed as error:
            seen.append(str(error))
        second = context.step("second", flaky, "second", 2)
        context.sleep(0)
        return f"{second} on attempt {context.attempt}"

    assert results_of(drive, both) == ["second on attempt 2"]
    assert tries == ["first", "second", "second"]
    assert seen == ["Step 'first' failed: OSError: first is down"] * 3


def test_a_swallowed_unwind_still_waits_and_nothing_runs_while_it_unwinds(drive, tmp_path):
    log = []

    @tool(cache_results=True, cache_dir=tmp_path)
    def stubborn(agent, context: ToolContext) -> str:
        agent.session_state["entries"] += 1
        with suppress(BaseException):
            try:
                context.sleep(NAP)
            finally:
                context.step("tidy", log.append, "tidied")
            return "slept"
        return "swallowed"

    agent = make(call("stubborn"), "Done.", tools=[stubborn], session_state={"entries": 0})
    drive(agent)
    assert (sent(agent).results, log, drive.session(agent).state["entries"]) == (["slept"], ["tidied"], 1)


def test_gathered_steps_are_all_stored_before_a_wait_beside_them(drive):
    log = []

    async def fetch(name):
        await asyncio.sleep(NAP)
        log.append(name)
        return name

    async def gathers(context: ToolContext) -> list:
        async def nap():
            context.sleep(0)

        return await asyncio.gather(context.astep("a", fetch, "a"), context.astep("b", fetch, "b"), nap())

    assert (results_of(drive, gathers), sorted(log)) == (["['a', 'b', None]"], ["a", "b"])


def test_a_task_group_loses_no_step_and_one_retry_repeats_all_the_gathered_steps_that_failed(drive):
    log = []

    def fails_once(name):
        log.append(name)
        return 1 / (log.count(name) - 1)

    @tool(retries=1, delay_between_retries=0)
    async def group(agent, context: ToolContext) -> None:
        async def nap():
            context.sleep(0)

        async def fill(name):
            agent.session_state[name] = await context.astep(name, fails_once, name)

        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(context.astep("once", log.append, "once"))
            tasks.create_task(nap())
        await asyncio.gather(fill("a"), fill("b"))

    drive(agent := make(call("group"), "Done.", tools=[group]))
    assert sorted(log) == ["a", "a", "b", "b", "once"]
    assert [drive.session(agent).state[name] for name in "ab"] == [1, 1]


def test_each_misuse_fails_the_call_and_says_what_was_wrong(drive):
    asked = iter(range(9))

    async def misuse(agent, context: ToolContext, how: str):
        async def nap():
            context.sleep(NAP)

        match how:
            case "inside a step":
                context.step("outer", context.sleep, 1)
            case "Two waits":
                await asyncio.gather(nap(), nap())
            case "Two steps named 'same'":
                await asyncio.gather(*(context.astep("same", asyncio.sleep, NAP) for _ in range(2)))
            case "needs `await context.astep":
                context.step("async", nap)
            case "changed session_state['cart']":
                context.step("edit", agent.session_state.update, cart=[1])
            case "changed session_state['current_session_id']":
                context.step("replace", setattr, agent, "session_state", {})
            case "100 years":
                context.sleep(datetime(9000, 1, 1, tzinfo=UTC))
            case "must be JSON":
                context.step("odd", object)
            case "seconds or a timedelta":
                context.sleep("3 days")
            case "is now for 'Buy for 1?', but its stored result is for 'Buy for 0?'":
                with suppress(Exception):
                    context.confirm(f"Buy for {next(asked)}?")

    ways = ["inside a step", "Two waits", "Two steps named 'same'", "needs `await context.astep", "must be JSON"]
    ways += ["changed session_state['cart']", "changed session_state['current_session_id']"]
    ways += ["seconds or a timedelta", "100 years"]
    ways += ["is now for 'Buy for 1?', but its stored result is for 'Buy for 0?'"]
    agent = make([call("misuse", how=how) for how in ways], "Done.", tools=[misuse])
    done = drive.resume(agent, approving(drive(agent)))
    assert [
        how for how, each in zip(ways, done.tools, strict=True) if how in each.result and each.tool_call_error
    ] == ways
    assert "cart" not in drive.session(agent).state


def test_each_question_has_its_own_id_and_takes_no_edits(drive):
    def twice(context: ToolContext) -> list:
        return [context.confirm("Sure?"), context.confirm("Sure?")]

    agent = make(call("twice"), "Done.", tools=[twice])
    first = approving(drive(agent))
    assert [(each.tool_name, each.tool_args) for each in first.tools] == [("confirm", {"question": "Sure?"})]
    with pytest.raises(ValueError, match="no edited arguments"):
        drive.resume(agent, first, [first.tools[0].model_copy(update={"tool_args": {"question": "Free?"}})])
    second = drive.resume(agent, first)
    with pytest.raises(Conflict):
        drive.resume(agent, first)
    drive.resume(agent, approving(second, False))
    assert sent(agent).results == ["[True, False]"]


def test_a_waiting_call_gives_up_its_turn_and_its_timer_lasts_through_a_pause(drive):
    order = []

    @tool(max_concurrency=1)
    def note(agent, context: ToolContext, name: str, seconds: float) -> str:
        if seconds:
            context.sleep(seconds)
        order.append(name)
        return name

    pay = tool(lambda: "paid", name="pay", requires_confirmation=True)
    calls = [call("note", name="slow", seconds=0.5), call("note", name="quick", seconds=0), call("pay")]
    agent = make(calls, "Done.", tools=[note, pay])
    paused = drive(agent)
    assert (paused.status, order[0]) == (RunStatus.paused, "quick")
    drive.resume(agent, approving(paused))
    assert (sent(agent).results, order) == (["slow", "quick", "paid"], ["quick", "slow"])


def test_a_function_of_the_arguments_decides_which_calls_need_approval(drive):
    @tool(requires_confirmation=lambda cents, currency: cents > {"EUR": 500}[currency])
    def refund(cents: int, currency: str = "EUR") -> str:
        return f"Refunded {cents}"

    calls = [call("refund", cents=500), call("refund", cents="501"), call("refund", cents=1, currency="XXX")]
    paused = drive(make(calls, "Done.", tools=[refund]))
    assert [(each.result, each.requires_confirmation) for each in paused.tools] == [
        ("Refunded 500", None),
        (None, True),
        (None, True),
    ]


def test_calls_and_questions_that_expire_are_declined_and_the_model_is_told_why(drive):
    def ask(context: ToolContext) -> bool:
        return context.confirm("Sure?", expires_after=0)

    @tool(requires_confirmation=True, expires_after=timedelta(0))
    def pay() -> str:
        return "paid"

    fill = tool(lambda word: word, name="fill", requires_user_input=True, expires_after=0)
    member = make([call("pay"), call("fill"), call("ask")], "Gave up.", name="Clerk", tools=[pay, fill, ask])
    leader = make(transfer("clerk"), "Done.", team=[member])
    assert drive.outwait(leader).content == "Done."
    assert sent(member).results == ["Not run: nobody answered before the request expired, so it was declined."] * 2 + [
        "False"
    ]


def test_a_signal_needs_workers(drive):
    def listen(context: ToolContext) -> str:
        return context.wait_for("never", timeout=0)

    [result] = results_of(drive, listen)
    assert ("TimeoutError: The signal 'never' didn't come" if drive.on_workers else "needs workers") in result


class Order(BaseModel):
    role: str
    count: int


def test_a_workflow_takes_and_gives_any_json(drive):
    @workflow
    def double(order: Order, context: ToolContext) -> Order:
        context.sleep(0)
        return Order(role=order.role, count=2 * order.count)

    @workflow(name="Successor")
    async def successor(number: int = 0) -> int | None:
        return number + 1 or None

    drive.offer(double, successor)
    response = drive(double, {"role": "admin", "count": 2})
    assert (response.content, response.model, response.tools) == ({"role": "admin", "count": 4}, None, [])
    assert [drive(successor, message).content for message in (4, -1, None)] == [5, None, 1]
    with pytest.raises((ValueError, RunFailed), match=r"doesn't fit workflow 'double': order\.count"):
        drive(double, {"role": "admin"})


def test_a_workflow_that_raises_fails_its_run(drive):
    @workflow(retries=1, delay_between_retries=0)
    def broken(item: str, context: ToolContext) -> str:
        raise KeyError(f"{item} {context.attempt}")

    with pytest.raises((KeyError, RunFailed), match="tea 2"):
        drive(broken, "tea")


def test_a_workflow_is_a_member_like_any_agent(drive):
    @workflow
    def total(prices: list[int], context: ToolContext) -> dict:
        """Adds up prices."""
        return {"total": sum(prices), "approved": context.confirm("Sure?")}

    leader = make(transfer("total", "[1, 2]"), "Done.", team=[total])
    drive.resume(leader, approving(drive(leader)))
    assert sent(leader).results == ['{"total":3,"approved":true}\n']
    assert "Adds up prices." in sent(leader).tools["transfer_task_to_total"]["description"]
