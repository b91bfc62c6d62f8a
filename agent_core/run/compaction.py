"""What a request that is too long means for the run: a cut, and then the request again.

The machine has no transcript, so it is the model call that finds a request too long, and plans the cut.
"""

from __future__ import annotations

from agent_core.run.decision import Decision
from agent_core.run.phases import answering_model
from agent_core.values.effects import CallModel
from agent_core.values.events import RunEvent
from agent_core.values.outcomes import Compacted
from agent_core.values.state import Cuts, RunState


def is_due(state: RunState) -> bool:
    return state.phase == "answer" and state.cuts is not None and state.cuts.due


def overflowed(state: RunState) -> Cuts:
    cuts = state.cuts = state.cuts or Cuts()
    cuts.due = True
    return cuts


def refused(decision: Decision, effect: CallModel, ceiling: int) -> None:
    """Notes that a provider has refused the request as too long. Later ones to that model stay under `ceiling`."""
    cuts = overflowed(decision.state)
    if effect.compacts:
        cuts.summary_ceiling = ceiling
    else:
        cuts.ceilings[answering_model(decision.agent, decision.state).id] = ceiling


def note_cut(decision: Decision, outcome: Compacted) -> None:
    cuts, cut = overflowed(decision.state), outcome.cut
    cuts.due = outcome.unfinished
    if cut:
        cuts.hides_results |= outcome.hides_results
        decision.records.append(cut)
        sizes = {"tokens_before": cut.tokens_before, "tokens_after": cut.tokens_after}
        decision.emit(RunEvent.run_compacted, content=str(cut), **sizes)
