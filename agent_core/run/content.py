"""A run's content, which its replies and its tools' shown results add to, and its model's reasoning beside that."""

from __future__ import annotations

from agent_core.run.decision import Decision
from agent_core.values.events import RunEvent
from agent_core.values.records import Shown
from agent_core.values.state import RunState

_GAP = "\n\n"


def gap_before(state: RunState, text: str) -> str:
    """What must come before this text, so that it doesn't run together with the reply before it."""
    return _GAP if state.needs_gap and text[:1].strip() else ""


def gap_before_reasoning(state: RunState) -> str:
    return _GAP if state.model_has_reasoned else ""


def show_reasoning(decision: Decision, text: str | None) -> None:
    """Sends a reply's reasoning. Readers rely on this being the first event of its decision."""
    if text:
        decision.emit(
            RunEvent.reasoning_content, content=gap_before_reasoning(decision.state) + text, content_type="str"
        )
        decision.state.model_has_reasoned = True


def show(decision: Decision, text: str, pieces: list[str] | None = None, *, ends_reply: bool = False) -> None:
    """Adds text that isn't an answering reply's. A tool's result sets its own spacing towards what follows."""
    if text:
        gap = gap_before(decision.state, text)
        decision.records.append(Shown(text=gap + text))
        _send(decision, gap + text, pieces, ends_reply=ends_reply)


def show_reply(decision: Decision, text: str, pieces: list[str] | None) -> None:
    """Adds the text of a reply whose `Replied` record comes next."""
    if text:
        gap = gap_before(decision.state, text)
        decision.records += [Shown(text=gap)] if gap else []
        _send(decision, gap + text, pieces, ends_reply=True)


def _send(decision: Decision, text: str, pieces: list[str] | None, *, ends_reply: bool) -> None:
    decision.state.needs_gap = (ends_reply and not text[-1].isspace()) or None
    decision.emit_text(text, pieces)
