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
    persisting, pattern = Persisting(effect, scope), scope.agent.save_response_to_file
    if pattern and scope.state.status is RunStatus.completed:
        write_atomically(_path(pattern, persisting.response), persisting.response.get_content_as_string())
    if scope.state.memory_edits:
        _store_memories(scope)
    if update := persisting.update():
        scope.storage.save(update)
    monitoring.close_run(scope.agent, scope.state)
    return persisting.outcome()


def only_saves(scope: Scope) -> bool:
    """Whether all that `persist` would do is to save the session."""
    return not (scope.agent.save_response_to_file or scope.state.memory_edits or scope.state.span)


class Persisting:
    """What Persist stores and reports. It writes nothing."""

    def __init__(self, effect: Persist, scope: Scope) -> None:
        self._effect, self._scope, self._transcript = effect, scope, scope.transcript()
        self.response = response = self._transcript.response(scope.state)
        self._event = event = with_run_ids(last_event(scope.state, response), scope.state)
        self._snapshot = scope.snapshot() if scope.snapshot and response.is_paused else None
        if stores_event(scope.agent, scope.state, event.event):
            response.events = [*(response.events or ()), event]
            if self._snapshot:
                self._snapshot.records.append(Kept(event=event))

    def update(self) -> SessionUpdate | None:
        """None if the run isn't kept in a session."""
        scope, response = self._scope, self.response
        agent, state = scope.agent, scope.state
        if state.spec.borrows_session or state.was_refused:
            return None
        kept: dict[str, Any] = {"messages": _new_to_the_session(response.messages, scope)}
        if state.resting:  # later runs see it in their history, as they do a paused run
            kept |= {"status": RunStatus.paused, "messages": pair_tool_results(kept["messages"], STILL_WAITS)}
        if not scope.snapshot:  # the ledger or the run's leader has the files, and they must go when that run does
            kept |= {name: [] for name in MEDIA_FIELDS}
        initial_keys = agent.session_state or ()
        update = SessionUpdate(
            run=response.model_copy(update=kept),
            owner=state.spec.owner,
            revision=self._effect.id,
            is_current=scope.is_current,
            snapshot=self._snapshot,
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
        return update

    def outcome(self) -> Persisted:
        state, outcome = self._scope.state, Persisted(effect=self._effect.id, last_event=self._event)
        if state.spec.is_member:
            outcome.files = self._transcript.files
        elif state.spec.parent and not (state.resting or self.response.is_paused):
            outcome.response = self.response.to_dict()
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
