"""Prepare: reads the session, and builds the messages with which a run opens."""

from __future__ import annotations

import copy
from functools import partial
from itertools import takewhile
from typing import Any

from agent_core.definition.fields import Definition
from agent_core.definition.team import TRANSFER, members
from agent_core.errors import Conflict
from agent_core.observability import monitoring
from agent_core.perform.choose_tools import tools_of
from agent_core.perform.open_workflow import open_workflow
from agent_core.perform.scope import Scope
from agent_core.perform.search import search
from agent_core.perform.toolbox import Toolbox
from agent_core.prompts.history import history, pair_tool_results
from agent_core.prompts.system import PromptData, shows_memories, shows_summary, system_message
from agent_core.prompts.team import roster_line
from agent_core.prompts.user import user_message
from agent_core.storage.session import AgentSession
from agent_core.values.effects import Prepare
from agent_core.values.exact import is_kept
from agent_core.values.fork import Fork
from agent_core.values.messages import Message
from agent_core.values.outcomes import Prepared
from agent_core.values.request import RunInput, RunSpec, StateChanges


def prepare(effect: Prepare, scope: Scope) -> Prepared:
    spec, given = scope.state.spec, scope.state.input
    span = monitoring.open_run(scope.agent, scope.state)
    if spec.new_session:  # or a store that is refused would show only once the run has been paid for
        scope.storage._require_usable()
    session = None if spec.new_session or spec.borrows_session else scope.storage.head(spec.session_id)
    if scope.private_sessions and session and session.user_id and spec.user_id not in (None, session.user_id):
        raise Conflict(f"Session {spec.session_id!r} belongs to another user.")
    outcome = _open(effect, scope, session, given) if given else _reread(effect, scope, session)
    outcome.span = span
    return outcome


def _open(effect: Prepare, scope: Scope, session: AgentSession | None, given: RunInput) -> Prepared:
    spec, edits = scope.state.spec, given.state_changes or StateChanges()
    if spec.borrows_session:  # a reasoner starts from its parent's state, not a stored one
        stored = edits.values
    else:
        scope.require_storable("session_state", scope.agent.session_state)
        stored = copy.deepcopy(scope.agent.session_state or {}) | (session.state if session else {})

    extra_data = (session.extra_data if session else None) or scope.state.extra_data
    if given.fork:  # the context's functions have been called for this conversation already
        scope.resolved |= {key: value for key, value in given.fork.context.items() if _is_function(scope.agent, key)}
    view = scope.view(_identity(spec).applied_to(edits.applied_to(stored)), extra_data)
    if given.fork:
        messages, call = _open_fork(scope, view, given.fork, edits.values), None
    elif function := scope.agent._workflow:
        messages, call = open_workflow(scope, function, given)
    else:
        messages, call = _opening_messages(scope, view, given, session), None
    return Prepared(
        effect=effect.id,
        stored_state=stored,
        changes=scope.changes(stored, view),
        context={key: value for key, value in scope.resolved.items() if is_kept(value)},
        extra_data=extra_data,
        messages=messages,
        references=scope.found,
        call=call,
    )


def _reread(effect: Prepare, scope: Scope, session: AgentSession | None) -> Prepared:
    """Rereads the session state for a continued run.

    The agent's initial state isn't merged in again, so a key that the run deleted stays deleted. A reasoner has no
    session to read.
    """
    unstored = scope.state.session_state if scope.state.spec.borrows_session else scope.agent.session_state
    stored = session.state if session else copy.deepcopy(unstored or {})
    return Prepared(effect=effect.id, stored_state=stored, changes=_identity(scope.state.spec))


def _identity(spec: RunSpec) -> StateChanges:
    """The changes that put the run's session id and user id into the session state."""
    if spec.user_id is None:
        return StateChanges(values={"current_session_id": spec.session_id}, deleted=["current_user_id"])
    return StateChanges(values={"current_session_id": spec.session_id, "current_user_id": spec.user_id})


def _is_function(agent: Definition, context_key: str) -> bool:
    return callable((agent.context or {}).get(context_key))


def _open_fork(scope: Scope, view: Definition, fork: Fork, start: dict[str, Any]) -> list[Message]:
    """Returns the system message, if there is one, and moves `view` on to the session state of the fork's moment.

    The message is built from what the original's was built from, so it differs only where the agent does.
    """
    if scope.agent._workflow:
        raise ValueError("A workflow has no model to go on with a conversation, so it can't take a fork.")
    look_up = partial(_prompt_data, scope, Toolbox(view, tools_of(scope, view)), None, fork)
    system = system_message(view, look_up, partial(scope.call, agent=view))
    moment = StateChanges(values=fork.changed, deleted=fork.deleted).applied_to(start)
    new_keys = {
        key: value for key, value in (view.session_state or {}).items() if key not in start and key not in moment
    }
    view.session_state = _identity(scope.state.spec).applied_to(moment | new_keys)
    return [system.loaded()] if system else []


def _opening_messages(scope: Scope, view: Definition, given: RunInput, session: AgentSession | None) -> list[Message]:
    call = partial(scope.call, agent=view)
    toolbox = Toolbox(view, tools_of(scope, view))
    hits = search(scope, given.text, view=view) if view.add_references and given.text else None
    system = system_message(view, partial(_prompt_data, scope, toolbox, session), call)
    user = user_message(view, given, hits, call)

    examples = [Message.model_validate(each) for each in view.add_messages or ()]
    messages = [system] if system else []
    messages += [each.model_copy(update={"keep_in_history": False}) for each in pair_tool_results(examples)]
    if view.add_history_to_messages and view.introduction:
        messages.append(Message(role="assistant", content=view.introduction, from_history=True))
    if view.add_history_to_messages and session:
        messages += history(scope.storage.runs(session.session_id, view.num_history_runs))
    earlier = list(takewhile(lambda message: message.from_history, given.messages or ()))  # the caller's own history
    messages += pair_tool_results([*earlier, *([user] if user else []), *(given.messages or [])[len(earlier) :]])
    if not messages:
        raise ValueError("There is nothing to send. Give the run a message, or the agent a user_message.")
    return [message.loaded() for message in messages]


def _prompt_data(scope: Scope, toolbox: Toolbox, session: AgentSession | None, fork: Fork | None = None) -> PromptData:
    agent, user_id = scope.agent, scope.state.spec.user_id
    remembers, summarises = shows_memories(agent), shows_summary(agent)
    data = PromptData(
        tool_instructions=toolbox.instructions,
        roster=[roster_line(each, TRANSFER + slug, Toolbox(each).names) for slug, each in members(agent).items()],
        filter_keys=agent.knowledge.filter_keys() if agent.knowledge and agent.enable_agentic_knowledge_filters else [],
        memories=scope.memory.get_user_memories(user_id) if remembers and not fork else [],
        summary=session.summary(user_id) if session and summarises else None,
    )
    return data.as_in(fork.prompt.text, remembers=remembers, summarises=summarises) if fork and fork.prompt else data
