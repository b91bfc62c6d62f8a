"""Resting: a run that has only waits left is stored, and gives up its session and its clock until one of them ends."""

from __future__ import annotations

from agent_core.run.decision import Decision
from agent_core.values.effects import Persist
from agent_core.values.events import RunEvent
from agent_core.values.state import RunState
from agent_core.values.waits import WaitInfo


def begin(decision: Decision) -> None:
    decision.state.resting = True
    decision.issue(Persist())


def stored(decision: Decision) -> None:
    """Once Persist is done. A wait may have ended meanwhile, and then the run goes on without leaving its session."""
    state = decision.state
    state.spec.new_session = False
    if _has_work(state):
        state.resting, state.stale = None, True
    else:
        decision.rested = True
        decision.emit(RunEvent.run_waiting, waiting_for=waiting_for(state))


def wake_if_needed(decision: Decision) -> None:
    state = decision.state
    if not state.pending and _has_work(state):
        state.resting, state.stale, decision.woke = None, True, True
        decision.emit(RunEvent.run_continued)


def waiting_for(state: RunState) -> list[WaitInfo]:
    """The waits of the run's own calls and of its members."""
    own = [call.wait for call in state.calls if call.wait and call.wait.kind != "confirm"]
    shown = [{"kind": wait.kind, "key": wait.about or None, "until": wait.until} for wait in own]
    found = [WaitInfo.from_dict(each | {"run_id": state.spec.run_id}) for each in shown]
    return found + [wait for child in state.children for wait in child.waits or ()]


def _has_work(state: RunState) -> bool:
    return not state.waits or bool(state.waiting) or any(call.status == "new" for call in state.calls)
