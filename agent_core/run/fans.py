"""The child runs that a tool starts with `run` or `map`. Each costs the same, however many there are."""

from __future__ import annotations

from agent_core.definition.fields import Definition
from agent_core.run import budget, children, waits
from agent_core.run.decision import Decision
from agent_core.support.ids import derived_id
from agent_core.values.effects import Await
from agent_core.values.outcomes import Delegated
from agent_core.values.request import RunSpec
from agent_core.values.response import RunResponse, RunStatus
from agent_core.values.state import Call, Child, Fan, RunState, Wait
from agent_core.values.waits import Memo, child_name


def begin(decision: Decision, call: Call, inputs: list[dict[str, object]]) -> None:
    for index, given in enumerate(inputs):
        _store(decision, call, index, given)
    _start_more(decision, call)


def reported(decision: Decision, effect: Await, outcome: Delegated) -> None:
    """Notes a child's report. This needs no session and no code of the tool's, so it goes on in a rest or a pause."""
    call, index = decision.state.call(effect.call_id or ""), effect.index or 0
    _, fan = _fan_of(call)
    child = fan.reported.setdefault(index, Child(run_id=run_id_of(decision.state, effect)))
    children.note_report(decision, child, outcome)
    if outcome.status is RunStatus.running:
        decision.wait(Await(call_id=effect.call_id, index=index))
    if outcome.status in (RunStatus.running, RunStatus.paused):
        return
    if outcome.status is RunStatus.error and budget.overspent(decision.agent, decision.state):
        fan.held.append(index)
        return
    decision.given_up += [child.run_id] if outcome.status is RunStatus.error else []
    response = outcome.response or RunResponse(run_id=child.run_id, status=outcome.status).to_dict()
    _store(decision, call, index, response | ({"content": outcome.problem} if outcome.problem else {}))
    del fan.reported[index]
    fan.finished += 1
    if fan.finished == fan.count:
        waits.end(decision, call, fan.count)
    else:
        _start_more(decision, call)


def go_on(decision: Decision) -> None:
    """After a resume or a retry: continues the children that have answers, and starts those that a budget held back."""
    for call in decision.state.calls:
        if call.wait and call.wait.fan:
            for index, child in call.wait.fan.reported.items():
                if child.answers:
                    decision.wait(Await(call_id=call.tool.tool_call_id, index=index, answers=child.answers))
                    child.answers = None
            _start_more(decision, call)


def wait_of(state: RunState, effect: Await) -> Wait | None:
    """What the effect waits for. None if that is a member or a reasoner."""
    return state.call(effect.call_id).wait if effect.call_id else None


def run_id_of(state: RunState, effect: Await) -> str:
    """The id of the child run, member or reasoner that the effect waits for."""
    if wait := wait_of(state, effect):
        return derived_id(state.spec.run_id, effect.call_id or "", wait.name, str(effect.index))
    owner = state.call(effect.call_id) if effect.call_id else state.reasoning
    assert owner and owner.child
    return owner.child.run_id


def spec_of(agent: Definition, state: RunState, effect: Await) -> RunSpec:
    """The spec with which the effect's child starts. Its options can only tighten what is left of the budgets."""
    run_id, (_, fan) = run_id_of(state, effect), _fan_of(state.call(effect.call_id or ""))
    spec = children.child_spec(agent, state, run_id, session_id=derived_id(run_id))
    assert spec.parent is not None
    spec.parent.from_tool, spec.parent.team_data, spec.parent.depth = True, None, (spec.parent.depth or 0) + 1
    spec.new_session = True
    for name, given in fan.options.items():
        inherited = getattr(spec, name)
        if inherited is not None and name in ("token_budget", "cost_budget"):
            given = min(given, inherited)
        setattr(spec, name, inherited | given if isinstance(inherited, dict) else given)
    return spec


def _start_more(decision: Decision, call: Call) -> None:
    _, fan = _fan_of(call)
    if not budget.overspent(decision.agent, decision.state):
        while fan.held:
            decision.wait(Await(call_id=call.tool.tool_call_id, index=fan.held.pop()))
        while fan.started < min(fan.count, fan.finished + fan.concurrency):
            decision.wait(Await(call_id=call.tool.tool_call_id, index=fan.started))
            fan.started += 1


def _store(decision: Decision, call: Call, index: int, value: object) -> None:
    wait, _ = _fan_of(call)
    decision.memos.append(Memo(call_id=call.tool.tool_call_id, name=child_name(wait.name, index), value=value))


def _fan_of(call: Call) -> tuple[Wait, Fan]:
    assert call.wait and call.wait.fan
    return call.wait, call.wait.fan
