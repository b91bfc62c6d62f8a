"""A fork: a new run that opens with another run's conversation, as it was just before one of its requests.

The earlier replies and results become plain messages. So they add nothing to the fork's content, calls or usage, and
nothing is performed again. The system message alone is built anew, by the fork's agent.
"""

from __future__ import annotations

from collections.abc import Iterable
from itertools import chain

from agent_core.run import files
from agent_core.run.decision import Decision
from agent_core.run.phases import enter
from agent_core.run.transcript import Transcript
from agent_core.values.fork import Fork
from agent_core.values.messages import Message
from agent_core.values.records import Cut, Found, Produced, Record, Said
from agent_core.values.request import RunInput, StateChanges
from agent_core.values.state import Cuts, RunState


def take_over(
    state: RunState,
    original: RunState,
    records: Iterable[Record],
    *,
    added: list[Message],
    start: StateChanges,
    since: StateChanges,
) -> None:
    """Makes the new run `state` go on from these records of `original`, and from the messages in `added`.

    `start` sets the session state with which the original began, and `since` leads from there to the records' end.
    """
    transcript, hides_results = Transcript(), False
    for record in records:
        if isinstance(record, Cut):
            shown = transcript.conversation.messages()
            hides_results |= any(shown[at].role == "tool" for at in chain(record.replaced, record.summarised))
        transcript.extend([record])
    said = _as_said(transcript)
    fork = Fork(
        said=[*said, *(Said(message=message) for message in added)],
        others=[record for record in transcript.records if isinstance(record, Produced | Cut | Found)],
        changed=since.values,
        deleted=since.deleted,
        context=original.context,
    )
    conversation = transcript.conversation
    asked = (
        conversation.asked or RunInput(messages=[each for each in conversation.opening if each.keep_in_history]).text
    )
    state.input = RunInput(message="\n".join([asked, *(each.text for each in added)]), state_changes=start, fork=fork)

    replies = [each.message for each in said if each.from_turn and each.message.metrics]
    state.spec.is_fork, state.replies = True, len(replies)
    state.tool_calls = sum(len(reply.tool_calls or ()) for reply in replies)
    state.extra_data, state.text_only = original.extra_data, original.text_only
    state.strict_about_order = original.strict_about_order
    if any(isinstance(record, Cut) for record in fork.others):
        state.cuts = (original.cuts or Cuts()).model_copy(update={"due": False, "hides_results": hides_results})


def _as_said(transcript: Transcript) -> list[Said]:
    conversation = transcript.conversation
    opening = set(map(id, conversation.opening))
    said = [
        Said(message=message, from_turn=not (message.from_history or id(message) in opening) or None)
        for message in transcript.messages()
    ]
    if last_reply := next((each for each in reversed(said) if each.from_turn and each.message.metrics), None):
        last_reply.answers = conversation.last_request
    return said


def begin(decision: Decision, fork: Fork, system: list[Message]) -> None:
    """Records what the fork takes over, after the system message that its agent has built, if there is one."""
    roles = ("system", "developer", *(message.role for message in system))
    replaced = 1 if fork.prompt and fork.prompt.role in roles else 0
    decision.records += fork.said[replaced:]
    for record in fork.others:
        if isinstance(record, Produced):
            files.name(decision.state, record.files)  # so that no later file takes one of these names
        decision.records.append(record.moved(len(system) - replaced) if isinstance(record, Cut) else record)
    enter(decision, "answer")
