"""Persist: writes the run to its session. Doing it twice changes nothing."""

from __future__ import annotations

import logging
import re
from pathlib import Path
from typing import Any

from agent_core.observability import monitoring
from agent_core.perform.scope import Scope
from agent_core.prompts.history import STILL_WAITS, pair_tool_results
from agent_core.run.children import team_data
from agent_core.run.decision import stores_event, with_run_ids
from agent_core.run.transcript import last_event
from agent_core.storage.session import SessionUpdate
from agent_core.support.files import write_atomically
from agent_core.values.effects import Persist
from agent_core.values.memories import DEFAULT_USER
from agent_core.values.messages import MEDIA_FIELDS, Message
from agent_core.values.outcomes import Persisted
from agent_core.values.records import Kept
from agent_core.values.response import RunResponse, RunStatus

log = logging.getLogger(__name__)

_UNSAFE_IN_A_PATH = re.compile(r'^[.~]|[\x00-\x1f\x7f%/\\:*?"<>|]')


def persist(effect: Persist, scope: Scope) -> Persisted:
    agent, state = scope.agent, scope.state
    transcript = scope.transcript()
    response = transcript.response(state)
    event = with_run_ids(last_event(state, response), state)
    snapshot = scope.snapshot() if scope.snapshot and response.is_paused else None
    if stores_event(agent, state, event.event):
        response.events = [*(response.events or ()), event]
        if snapshot:
            snapshot.records.append(Kept(event=event))

    if agent.save_response_to_file and state.status is RunStatus.completed:
        write_atomically(_path(agent.save_response_to_file, response), response.get_content_as_string())
    if state.memory_edits:
        _store_memories(scope)
    if not (state.spec.borrows_session or state.was_refused):
        kept: dict[str, Any] = {"messages": _new_to_the_session(response.messages, scope)}
        if state.resting:  # later runs see it in their history, as they do a paused run
            kept |= {"status": RunStatus.paused, "messages": pair_tool_results(kept["messages"], STILL_WAITS)}
        if not scope.snapshot:  # the ledger or the run's leader has the files, and they must go when that run does
            kept |= {name: [] for name in MEDIA_FIELDS}
        initial_keys = agent.session_state or ()
        update = SessionUpdate(
            run=response.model_copy(update=kept),
            opens_session=state.spec.new_session,
            owner=state.spec.owner,
            revision=effect.id,
            is_current=scope.is_current,
            snapshot=snapshot,
            leader_session_id=state.spec.parent.root_session_id if state.spec.parent else None,
            agent_data=({"name": agent.name} if agent.name else {}) | (agent.agent_data or {}),
            user_data=agent.user_data,
            extra_data=agent.extra_data,
            session_name=agent.session_name,
            team_data=team_data(agent.team_data, state),
            changes=state.unsaved,
            summary=state.summary,
            initial_state={key: value for key, value in state.session_state.items() if key in initial_keys},
        )
        for name in ("agent_data", "user_data", "extra_data", "team_data"):
            scope.require_storable(name, getattr(update, name))
        scope.storage.save(update)
    monitoring.close_run(agent, state)
    outcome = Persisted(effect=effect.id, last_event=event)
    if state.spec.is_member:
        outcome.files = transcript.files
    elif state.spec.parent and not (state.resting or response.is_paused):
        outcome.response = response.to_dict()
    return outcome


def _new_to_the_session(messages: list[Message], scope: Scope) -> list[Message]:
    """A session already holds a run's history, unless the run is a fork, whose history is another session's."""
    if not scope.state.spec.is_fork:
        return [message for message in messages if not message.from_history]
    introduction = ("assistant", scope.agent.introduction or "")  # each later run adds it anew
    return [
        message.model_copy(update={"from_history": False})
        for message in messages
        if not (message.from_history and (message.role, message.content) == introduction)
    ]


def _store_memories(scope: Scope) -> None:
    """Stores the run's memory edits.

    An error is raised only if the driver will retry it. Otherwise it is logged, because lost memories shouldn't fail a
    run that has its answer.
    """
    try:
        scope.memory.store.apply(scope.state.spec.user_id or DEFAULT_USER, scope.state.memory_edits)
    except Exception as error:
        if scope.will_retry and scope.will_retry(error):
            raise
        log.warning("Run %s failed to store its memories: %r", scope.state.spec.run_id, error)


def _path(pattern: str, run: RunResponse) -> Path:
    values = {"name": run.agent_name, "user_id": run.user_id, "session_id": run.session_id, "run_id": run.run_id}

    return Path(re.sub(r"\{(name|user_id|session_id|run_id)\}", lambda key: _segment(values[key[1]]), pattern))


def _segment(value: str | None) -> str:
    """Makes an id safe in a path. Unsafe characters are escaped and not dropped, so no two ids share a file."""
    return _UNSAFE_IN_A_PATH.sub(lambda found: f"%{ord(found[0]):02X}", value or "none")
