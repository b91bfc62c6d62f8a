"""What a caller can do to a run: cancel it, answer its pause, retry it, or send a message into it."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

from agent_core.errors import Conflict, UnknownRun
from agent_core.run.answers import read_answers
from agent_core.run.guards import CAN_CANCEL, CAN_RESUME, CAN_RETRY
from agent_core.run.pauses import OVERTAKEN, declined
from agent_core.values.executions import ToolExecution
from agent_core.values.limits import DEFAULT_LIMITS, Limits
from agent_core.values.messages import Message
from agent_core.values.outcomes import Halt, Outcome, Resume, Retry
from agent_core.values.request import RunInput
from agent_core.values.response import RunStatus
from agent_workers.ledger import answers, session_queue
from agent_workers.ledger.claims import keep_from_first_release
from agent_workers.ledger.codec import Codec
from agent_workers.ledger.database import Ledger
from agent_workers.ledger.rows import Entry, Outbox, Run
from agent_workers.ledger.tree import Tree
from agent_workers.ledger.user_limit import UserLimit

BY_CALLER = "The caller cancelled the run."


def cancel(ledger: Ledger, root_id: int, reason: str, outbox: Outbox) -> None:
    """Cancels a run and its members. Does nothing to a run that has ended."""
    with ledger.transaction() as connection:
        if (tree := Tree.lock(connection, root_id, outbox)) and tree.root.status in CAN_CANCEL:
            cancel_locked(tree, reason)


def cancel_locked(tree: Tree, reason: str) -> None:
    tree.halt(tree.root, Halt(reason=reason))
    # An entry marked `closes` makes event readers check the ledger, where they see the cancellation.
    tree.outbox.entries.append((tree.root, Entry(tree.root.entries, closes=True)))


def resume(
    ledger: Ledger,
    run: Run,
    tools: Sequence[ToolExecution | dict[str, Any]],
    outbox: Outbox,
    limits: Limits = DEFAULT_LIMITS,
    user_limit: UserLimit | None = None,
    **options: Any,
) -> None:
    """Answers a paused run. `options` are further fields of `Resume`.

    If two callers answer at once, the second gets `Conflict`.
    """
    with _locked(ledger, run, CAN_RESUME, outbox, user_limit) as tree:
        state = Codec(tree.connection, tree.root).state(tree.root.state)
        given = read_answers(state, tools, tree.now, limits, partial(answers.was_confirmed, tree))
        _require_room(tree, user_limit)
        answer(tree, state.waiting, given, **options)


def answer(tree: Tree, waiting: list[ToolExecution], given: list[ToolExecution], **options: Any) -> None:
    """The caller must also hold the session's lock."""
    answers.note(tree, waiting, given)
    _reopen(tree, Resume(answers=given, **options))


def retry(ledger: Ledger, run: Run, outbox: Outbox, user_limit: UserLimit | None = None) -> None:
    with _locked(ledger, run, CAN_RETRY, outbox, user_limit) as tree:
        _require_room(tree, user_limit)
        retry_locked(tree)


def retry_locked(tree: Tree) -> None:
    """The caller must also hold the session's lock."""
    _reopen(tree, Retry(), seconds_left=None)


def send(
    ledger: Ledger,
    run: Run,
    messages: list[Message],
    outbox: Outbox,
    limits: Limits = DEFAULT_LIMITS,
    user_limit: UserLimit | None = None,
) -> None:
    with _locked(ledger, run, CAN_CANCEL, outbox, user_limit) as tree:
        if not post(tree, messages, limits, user_limit):
            raise Conflict(f"Run {run.run_id} has ended, and is being stored.")


def post(tree: Tree, messages: list[Message], limits: Limits, user_limit: UserLimit | None) -> bool:
    """Puts the messages into the run's mailbox, which its next commit empties. False if the run has ended.

    The caller must hold the session's lock, since a paused run goes on.
    """
    run = tree.root
    state = (codec := Codec(tree.connection, run)).shown_state(run.state)
    # The state of a run that has just been retried still has its ending.
    if run.status not in CAN_CANCEL or (run.status == RunStatus.running and state.status not in CAN_CANCEL):
        return False
    mail = [*codec.mail(run.mail), *messages]
    RunInput(messages=[*(state.unread or ()), *mail]).check(limits)
    keep_from_first_release(tree, run)
    tree.update(run, mail=codec.dump_mail(mail))
    codec.store_media(tree.connection)
    if run.status == RunStatus.paused:
        _require_room(tree, user_limit)
        answers.note(tree, state.waiting, [declined(tool, OVERTAKEN) for tool in state.waiting])
        _reopen(tree, Resume(answers=[]))  # the machine declines the calls, as it reads the message
    return True


@contextmanager
def _locked(
    ledger: Ledger, run: Run, allowed: Sequence[RunStatus], outbox: Outbox, user_limit: UserLimit | None
) -> Iterator[Tree]:
    """Locks a top-level run and its session. Raises `Conflict` unless the run's status is one of `allowed`."""
    if run.root is not None:
        raise Conflict(f"Run {run.run_id} is a team member's or a child. It is steered through the run at the top.")
    with ledger.transaction() as connection:
        if user_limit:
            user_limit.lock(connection)
        session_queue.lock_session(connection, run.tenant, run.session_id)
        if (tree := Tree.lock(connection, run.id, outbox)) is None:
            raise UnknownRun(f"Run {run.run_id} has been deleted.")
        if tree.root.status not in allowed:
            raise Conflict(f"Run {run.run_id} is {tree.root.status}, not {' or '.join(allowed)}.")
        yield tree


def _require_room(tree: Tree, user_limit: UserLimit | None) -> None:
    """A run that is reopened is pending again, so a user could otherwise save up paused runs to get past the limit."""
    if user_limit:
        user_limit.require_room(tree.connection)


def _reopen(tree: Tree, outcome: Outcome, **values: Any) -> None:
    """Puts the run at the end of its session queue, with a step that carries the outcome."""
    status = session_queue.join(tree, status=RunStatus.pending.value, closing_entry=None, **values)
    tree.command(tree.root, outcome, status)
