"""What `advance` promises: a late or repeated outcome changes nothing, and it depends only on its arguments."""

import random
import time
import uuid
from pathlib import Path
from typing import get_args

import pytest

from agent_core import RunStatus
from agent_core.run.machine import advance
from agent_core.values import outcomes as o
from agent_core.values.events import RunEvent, RunResponseEvent
from agent_core.values.executions import ToolExecution
from agent_core.values.failure import Failure
from agent_core.values.limits import DEFAULT_LIMITS
from agent_core.values.messages import Message
from agent_core.values.records import Cut, Spent
from agent_core.values.request import RunInput, RunSpec, StateChanges
from agent_core.values.state import Call, RunState, Wait
from agent_core.values.usage import Usage
from tests.scenarios.scripts import make
from tests.support.purity import advance_twice, outside_world_forbidden

NOW = 1_000_000
AGENT = make(agent_id="ada", team=[make(name="Clerk")])
RENAMED = make(name="Eve", agent_id="eve", team=AGENT.team)
FAILURE = Failure(code="broken", message="It broke.")


def replied(effect, *calls):
    spent = Spent(model="scripted", usage=Usage(), time=0)
    return o.ModelReplied(effect=effect, message=Message(role="assistant", content="Hi"), spent=spent, calls=calls)


def a_call(call_id="a", member=None, **fields):
    task = {"task_description": "Do it", "expected_output": "A line"}
    return Call(tool=ToolExecution(tool_call_id=call_id, tool_name="add", tool_args=task, **fields), member=member)


def confirming(call_id):
    return o.Resume(answers=[ToolExecution(tool_call_id=call_id, confirmed=True)])


RESULTS = {
    "prepared": lambda effect: o.Prepared(effect=effect, stored_state={}, changes=StateChanges()),
    "replied": replied,
    "model_failed": lambda effect: o.ModelFailed(effect=effect, failure=FAILURE),
    "overflowed": lambda effect: o.Overflowed(effect=effect),
    "compacted": lambda effect: o.Compacted(effect=effect, cut=Cut(tokens_before=2)),
    "returned": lambda effect: o.ToolReturned(effect=effect, result="3"),
    "suspended": lambda effect: o.Suspended(effect=effect, wait=Wait(kind="sleep", name="sleep#1", until=NOW)),
    "woke": lambda effect: o.Woke(effect=effect),
    "superseded": lambda effect: o.Superseded(effect=effect),
    "tool_changed": lambda effect: o.ToolChanged(effect=effect),
    "delegated": lambda effect: o.Delegated(effect=effect, status=RunStatus.completed, content="Done"),
    "persisted": lambda effect: o.Persisted(effect=effect, last_event=RunResponseEvent(event=RunEvent.run_completed)),
    "failed": lambda effect: o.Failed(effect=effect, failure=FAILURE),
}
COMMANDS = {"resume": confirming("a"), "retry": o.Retry(), "cancel": o.Halt(), "time out": o.Halt(failure=FAILURE)}

PREPARED, PERSISTED = RESULTS["prepared"](1), RESULTS["persisted"](3)
ENDINGS = {
    "completed": replied(2),
    "paused": replied(2, *(a_call(call_id, requires_confirmation=True) for call_id in "ab")),
    "failed": RESULTS["failed"](2),
    "cancelled": o.Halt(reason="Enough"),
}
HISTORIES = {
    "preparing": [],
    "calling the model": [PREPARED],
    "calling a tool": [PREPARED, replied(2, a_call())],
    "delegating": [PREPARED, replied(2, a_call(member="clerk"))],
    **{f"{name}, persisting": [PREPARED, ending] for name, ending in ENDINGS.items()},
    **{name: [PREPARED, ending, PERSISTED] for name, ending in ENDINGS.items()},
}

STOPPED = {"cancel": "CANCELLED", "time out": "ERROR", "failed": "ERROR"}
CUTTING = {"overflowed": "RUNNING", "compacted": "RUNNING", "superseded": "RUNNING"}
STATUS_AFTER = {
    "preparing": {"prepared": "RUNNING", **STOPPED},
    "calling the model": {"replied": "COMPLETED", "model_failed": "ERROR", **CUTTING, **STOPPED},
    "calling a tool": {"returned": "RUNNING", "tool_changed": "RUNNING", "suspended": "RUNNING", **STOPPED},
    "delegating": {"delegated": "RUNNING", **STOPPED},
    "completed, persisting": {"persisted": "COMPLETED", "failed": "ERROR", "cancel": "CANCELLED"},
    "paused, persisting": {"persisted": "PAUSED", "failed": "ERROR", "cancel": "CANCELLED", "resume": "RUNNING"},
    "failed, persisting": {"persisted": "ERROR", "failed": "ERROR", "cancel": "CANCELLED"},
    "cancelled, persisting": {"persisted": "CANCELLED", "failed": "ERROR"},
    "completed": {},
    "paused": {"resume": "RUNNING", "cancel": "CANCELLED"},
    "failed": {"retry": "RUNNING"},
    "cancelled": {},
}
"""For each stage of a run, the outcomes that apply, and the status to which each leads."""


def state_when(stage):
    state = RunState.begin(RunSpec(run_id="r", session_id="s"), RunInput(message="Hi"))
    for outcome in HISTORIES[stage]:
        advance(AGENT, state, outcome, now=NOW)
    return state


def assert_ignored(state, outcome):
    before = state.to_json()
    decision = advance(RENAMED, state, outcome, now=NOW)
    assert state.to_json() == before
    assert not (decision.effects or decision.events or decision.records or decision.abandoned or decision.settled)


def assert_applies_once(state, outcome, status):
    before = state.to_json()
    decision = advance_twice(AGENT, state, outcome, DEFAULT_LIMITS, now=NOW)
    assert state.to_json() != before
    assert state.status == status
    assert decision.effects or decision.settled
    assert_ignored(state, outcome)


def test_the_table_has_every_kind_of_outcome_and_every_status_of_a_state():
    outcomes = [*COMMANDS.values(), *(result(1) for result in RESULTS.values())]
    assert {*map(type, outcomes), o.AskedMore} == set(get_args(get_args(o.Outcome)[0]))
    reached = {(state.status, bool(state.pending)) for state in map(state_when, STATUS_AFTER)}
    ended = set(RunStatus) - {RunStatus.pending, RunStatus.running}
    assert reached == {(RunStatus.running, True)} | {(status, busy) for status in ended for busy in (True, False)}


@pytest.mark.parametrize("stage", STATUS_AFTER)
@pytest.mark.parametrize("name", COMMANDS)
def test_a_command_applies_once_where_the_table_says_and_changes_nothing_elsewhere(stage, name):
    if name in STATUS_AFTER[stage]:
        assert_applies_once(state_when(stage), COMMANDS[name], STATUS_AFTER[stage][name])
    else:
        assert_ignored(state_when(stage), COMMANDS[name])


@pytest.mark.parametrize("stage", STATUS_AFTER)
@pytest.mark.parametrize("name", RESULTS)
def test_a_result_applies_once_and_only_to_a_pending_effect_of_its_kind(stage, name):
    state = state_when(stage)
    for effect in set(range(state.last_effect + 2)) - state.pending.keys():
        assert_ignored(state, RESULTS[name](effect))
    if name in STATUS_AFTER[stage]:
        assert_applies_once(state, RESULTS[name](state.last_effect), STATUS_AFTER[stage][name])
    elif state.pending:
        with pytest.raises(TypeError, match="is no outcome of"):
            advance(AGENT, state, RESULTS[name](state.last_effect), now=NOW)


@pytest.mark.parametrize("stage", STATUS_AFTER)
@pytest.mark.parametrize("name", COMMANDS)
def test_a_command_that_replaces_the_runs_work_applies_once_in_any_status(stage, name):
    state, command = state_when(stage), COMMANDS[name]
    assert_ignored(state, command.model_copy(update={"replaces": state.last_effect - 1}))
    assert_applies_once(state, command.model_copy(update={"replaces": state.last_effect}), STOPPED.get(name, "RUNNING"))


def test_answers_that_come_again_in_a_later_pause_change_nothing():
    state = state_when("paused")
    advance(AGENT, state, confirming("a"), now=NOW)
    for name in ("prepared", "returned", "persisted"):
        advance(AGENT, state, RESULTS[name](state.last_effect), now=NOW)
    assert (state.shown_status, [tool.tool_call_id for tool in state.waiting]) == (RunStatus.paused, ["b"])
    assert_ignored(state, confirming("a"))
    assert_applies_once(state, confirming("b"), "RUNNING")


def test_events_and_messages_carry_the_time_that_was_handed_in():
    agent, state = make(reasoning=True, enable_user_memories=True), state_when("preparing")
    thought = o.Delegated(effect=2, status=RunStatus.completed, content="Think")
    decisions = [advance_twice(agent, state, each, DEFAULT_LIMITS, now=NOW + 0.5) for each in (PREPARED, thought)]
    assert {event.created_at for decision in decisions for event in decision.events} == {NOW}
    assert [record.message.created_at for record in decisions[1].records if record.kind == "said"] == [NOW, NOW]


@pytest.mark.parametrize(
    "impure",
    [
        lambda: Message(role="user"),
        lambda: time.monotonic(),
        lambda: random.random(),
        uuid.uuid4,
        Path(__file__).read_text,
    ],
)
def test_the_check_for_purity_can_fail(impure):
    with pytest.raises(AssertionError, match="calls"), outside_world_forbidden():
        impure()


@pytest.mark.parametrize("is_stored", [True, False])
@pytest.mark.parametrize("beside_an_approval", [True, False])
def test_a_waits_outcome_applies_once_whether_or_not_the_rest_or_pause_is_stored(is_stored, beside_an_approval):
    state = state_when("preparing")
    calls = [a_call(), *[a_call("b", requires_confirmation=True)] * beside_an_approval]
    for outcome in (PREPARED, replied(2, *calls), RESULTS["suspended"](3), *[RESULTS["persisted"](5)] * is_stored):
        advance(AGENT, state, outcome, now=NOW)
    decision = advance_twice(AGENT, state, o.Woke(effect=4), DEFAULT_LIMITS, now=NOW)
    assert [memo.name for memo in decision.memos] == ["sleep#1"]
    assert (decision.woke, decision.settled) == (is_stored and not beside_an_approval, False)
    assert_ignored(state, o.Woke(effect=4))


def test_more_calls_of_a_child_join_its_pause_once_and_only_while_it_is_paused():
    state, (first, second) = state_when("delegating"), (a_call(each).tool for each in "xy")
    more = o.AskedMore(run_id=state.children[0].run_id, waiting=[first, second])
    assert_ignored(state, more)
    advance(AGENT, state, o.Delegated(effect=3, status=RunStatus.paused, waiting=[first]), now=NOW)
    advance_twice(AGENT, state, more, DEFAULT_LIMITS, now=NOW)
    assert state.waiting == [first, second]
    assert_ignored(state, more)
