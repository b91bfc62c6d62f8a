"""Checks each PostgreSQL shortcut, as it is taken, against the portable transition that it stands for.

One transaction makes the portable transition, reads the run's rows, rolls back, takes the shortcut, and reads them
again. It holds the run's locks throughout, so no other thread can come between the two.
"""

import copy
import time
from collections import Counter
from contextlib import contextmanager, nullcontext
from dataclasses import fields, is_dataclass, replace

import sqlalchemy as sa

from agent_workers.ledger import claims, commit, memos, session_queue, submit, tables
from agent_workers.ledger.database import Ledger
from agent_workers.ledger.rows import Outbox
from agent_workers.worker import commits

_LOCK = """
    SET LOCAL idle_in_transaction_session_timeout = 0;
    SELECT FROM aw_runs WHERE id = {root} FOR UPDATE;
    SELECT FROM aw_steps WHERE root = {root} FOR UPDATE;
    SAVEPOINT unchanged
"""
_ROWS = """
    SELECT json_build_object(
        'runs', (SELECT json_agg(r ORDER BY id) FROM aw_runs r WHERE id = %(root)s OR root = %(root)s),
        'steps', (SELECT json_agg(r ORDER BY run, effect, name, payload) FROM aw_steps r WHERE root = %(root)s),
        'journal', (SELECT json_agg(r ORDER BY entry) FROM aw_journal_entries r
                    WHERE root = %(root)s AND entry > %(after)s),
        'charges', (SELECT json_agg(to_jsonb(r) - 'batch' ORDER BY entry) FROM aw_charges r
                    WHERE root = %(root)s AND entry > %(after)s),
        'memos', (SELECT json_agg(r ORDER BY call, name) FROM aw_memos r WHERE run = %(root)s),
        'parts', (SELECT json_agg(r ORDER BY kind, position) FROM aw_state_parts r WHERE run = %(root)s),
        'tags', (SELECT json_agg(r ORDER BY tag) FROM aw_tags r WHERE run = %(root)s),
        'media', (SELECT json_agg(digest ORDER BY digest) FROM aw_media JOIN aw_runs USING (tenant, session_id)
                  WHERE id = %(root)s)
    )
"""
_TIMES = {column.name for table in tables.metadata.tables.values() for column in table.c if tables.is_time(column)}


class BothPaths:
    """From its creation until `patch` is undone, it compares every shortcut that this process takes."""

    def __init__(self, patch):
        self.compared = Counter()
        self.differences = []
        """Collected instead of raised, since a worker would turn an exception into the run's failure."""
        self._shortcuts = {}
        self._wrap(patch, submit, "_submit_by_shortcut", self._submit)
        self._wrap(patch, claims, "claim_by_shortcut", _one_at_a_time(self._claim))
        self._wrap(patch, commit, "commit_by_shortcut", _one_at_a_time(self._commit))
        self._wrap(patch, memos, "keep_by_shortcut", _one_at_a_time(self._keep))
        patch.setattr(commits, "commit_by_shortcut", commit.commit_by_shortcut)

    def _wrap(self, patch, module, name, comparing):
        self._shortcuts[module] = getattr(module, name)
        patch.setattr(module, name, comparing)

    def _submit(self, ledger, submission, outbox):
        """Most scenarios name their session, which rules the shortcut out. So both paths get a copy in a new one."""
        shortcut, trial = self._shortcuts[submit], replace(submission, state=submission.state.model_copy(deep=True))
        trial.state.spec.new_session, trial.state.spec.session_id = True, "only for the comparison"
        with _Trial.of(ledger, root=0) as held:
            submit._submit_portably(held, [trial], portable := Outbox())
            expected = portable.steps and held.result(portable, portable.steps[0].root)
            held.roll_back()
            if shortcut(held, trial, short := Outbox()):
                self._compare("submit", held, expected, held.result(short, short.steps[0].root))
            held.roll_back()
        return shortcut(ledger, submission, outbox)

    def _claim(self, ledger, request, owner):
        of_step = "SELECT coalesce((SELECT root FROM aw_steps WHERE id = %(id)s), 0)"
        [(root,)] = ledger.fetch(of_step, {"id": request.step_id})
        with _Trial.of(ledger, root) as held:
            expected = held.result(claims.claim(held, replace(request, may_be_suspect=False), owner), root)
            held.roll_back()
            [claim] = self._shortcuts[claims](held, [request], owner)
            self._compare("claim", held, expected, held.result(claim, root))
        return claim

    def _commit(self, ledger, finished):
        claim, outcome, by = finished
        run = claim.run
        if run.root is not None:
            return self._shortcuts[commit](ledger, [finished])[0]
        with _Trial.of(ledger, run.id, session=(run.tenant, run.session_id)) as held:

            def result(done):
                returned = done and [done.status, done.entry_id._asdict(), done.outbox, done.next]
                return held.result(returned, run.id, after=claim.entries)

            fresh = replace(claim, run=copy.copy(run), stored=None)
            expected = result(commit.commit(held, fresh, outcome, by))
            held.roll_back()
            [committed] = self._shortcuts[commit](held, [finished])
            if committed:
                self._compare("commit", held, expected, result(committed))
        return committed

    def _keep(self, ledger, done):
        root, after = done.claim.step.root, done.claim.entries
        with _Trial.of(ledger, root) as held:

            def result(outbox):
                return held.result(outbox and [entry for _, entry in outbox.entries], root, after)

            fresh = replace(done.claim, run=copy.copy(done.claim.run))
            expected = result(memos.keep_step(held, done._replace(claim=fresh)))
            held.roll_back()
            [outbox] = self._shortcuts[memos](held, [done])
            if outbox:
                self._compare("keep", held, expected, result(outbox))
        return outbox

    def _compare(self, transition, held, portable, short):
        self.compared[transition] += 1
        self.differences += _differences(transition, portable, short, time.time() - held.began + 0.001)


def _one_at_a_time(compare):
    def shortcut(ledger, items, *more):
        return [compare(ledger, item, *more) if ledger.is_postgresql else None for item in items]

    return shortcut


class _Trial(Ledger):
    """A ledger that runs everything in one open transaction."""

    def __init__(self, ledger, connection):
        vars(self).update(vars(ledger))
        self._connection, self.began = connection, time.time()

    @classmethod
    @contextmanager
    def of(cls, ledger, root, session=None):
        with ledger.transaction() as connection:
            if session:
                session_queue.lock_session(connection, *session)
            connection.exec_driver_sql(_LOCK.format(root=root))
            yield cls(ledger, connection)

    def connect(self):
        return nullcontext(self._connection)

    transaction = connect

    def commit_lock(self, root):
        """Another thread may hold the real lock while it waits for this transaction."""
        return nullcontext()

    def fetch(self, statement, values):
        return [tuple(row) for row in self._connection.exec_driver_sql(*self._for_driver(statement, values))]

    def roll_back(self):
        self._connection.execute(sa.text("ROLLBACK TO unchanged"))

    def result(self, returned, root, after=0):
        [(rows,)] = self.fetch(_ROWS, {"root": root, "after": after})
        return _plain({"returned": returned, **rows}, root)


def _plain(value, root, name=""):
    """Dicts and lists, without what each path makes anew: tokens, the ids of steps and the key of the run."""
    if isinstance(value, claims.Claim):
        value = vars(value) | {"stored": value.stored and value.stored.state.to_json()}
    elif is_dataclass(value):
        value = {each.name: getattr(value, each.name) for each in fields(value)}
    if isinstance(value, dict):
        return {key: _plain(each, root, key) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(each, root) for each in value]
    if name in ("id", "token") and isinstance(value, str):
        return "made anew"
    return "the run's key" if value == root else value


def _differences(path, portable, short, seconds_apart):
    if isinstance(portable, dict) and isinstance(short, dict) and portable.keys() == short.keys():
        for key in portable:
            yield from _differences(f"{path}.{key}", portable[key], short[key], seconds_apart)
    elif isinstance(portable, list) and isinstance(short, list) and len(portable) == len(short):
        for pair in zip(portable, short, strict=True):
            yield from _differences(path, *pair, seconds_apart)
    elif portable != short:
        is_time = path.rpartition(".")[2] in {*_TIMES, "time"} and None not in (portable, short)
        if not (is_time and abs(short - portable) <= seconds_apart):
            yield f"{path}: {portable!r} on the portable path, {short!r} by the shortcut"
