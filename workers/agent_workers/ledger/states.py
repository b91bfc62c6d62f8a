"""Reading and writing a run's state, at a cost that depends on what a step changes, not on the state's size.

A small state is one JSON text in the run's row. A large one has two kinds of part taken out into rows of their own:

- The session state and the context are stored as layers of changes. A commit adds a layer, and merges those that aren't
  much larger than the new one, so a value that doesn't change is seldom written again.
- Each call of the latest reply is a row, with the effect that it waits for. A call's step reads an excerpt of them.

A run that has ended or paused is always whole, and so is every run while an older worker is alive.
"""

from __future__ import annotations

from contextlib import suppress
from typing import Any, NamedTuple

import sqlalchemy as sa

from agent_core.errors import UnknownRun
from agent_core.run import calls
from agent_core.values.effects import Effect, call_of
from agent_core.values.exact import EXACT
from agent_core.values.request import StateChanges
from agent_core.values.shape import Shape
from agent_core.values.state import Call, RunState
from agent_workers.errors import Unreadable
from agent_workers.ledger.codec import Codec
from agent_workers.ledger.database import Ledger
from agent_workers.ledger.formats import ALL_WHOLE, EXTENDED, IN_PARTS, WHOLE, format_for
from agent_workers.ledger.rows import Outbox, Run
from agent_workers.ledger.tables import runs
from agent_workers.ledger.tables import state_parts as parts
from agent_workers.ledger.tree import Tree

LARGE = 16_000
"""The size, in characters of JSON, above which a state is split. A smaller one is cheaper to write whole."""

_ROW, _LAYER = "row", "layer"
"""The kinds of part that aren't calls. A call's kind is its status, or "resting" while it waits."""

_COLUMNS = (parts.c.kind, parts.c.position, parts.c.effect, parts.c.content)
_OWN = sa.select(*_COLUMNS).where(parts.c.run == sa.bindparam("run"))
_OF_EFFECT = _OWN.where(parts.c.effect == sa.bindparam("effect", type_=sa.Integer))
_roots = runs.alias()
_ENTRIES = sa.select(_roots.c.entries).filter_by(id=sa.bindparam("root")).scalar_subquery()
# One statement, so that no commit can come between reading the run's row and reading its parts.
_READ = (
    sa.union_all(
        sa.select(sa.literal(_ROW), _ENTRIES, sa.cast(None, sa.Integer), runs.c.state).where(
            runs.c.id == sa.bindparam("run")
        ),
        _OWN.where(parts.c.kind == _LAYER),
        _OWN.where(parts.c.kind != _LAYER, ~_OF_EFFECT.correlate(None).exists()),
        _OF_EFFECT,
        _OWN.where(parts.c.kind == "running").order_by(parts.c.position).limit(2).subquery().select(),
        _OWN.where(parts.c.kind == "new").order_by(parts.c.position).limit(1).subquery().select(),
    )
    .subquery()
    .select()
)
_DELETE = parts.delete().filter_by(**{name: sa.bindparam(f"of_{name}") for name in ("run", "kind", "position")})


class _Part(NamedTuple):
    kind: str
    position: int
    effect: int | None
    content: str


class _CallPart(Shape):
    call: Call
    effect: Effect | None = None


class StoredState:
    """A run's state, with the parts that it was read from, so that a commit can write only what changed."""

    def __init__(self, state: RunState) -> None:
        self.state = state
        self.entries: int | None = None
        """The length of the journal when the parts were read. None if the state came with the run's row."""
        self._parts: list[_Part] = []
        self._layers: list[tuple[_Part, dict[str, Any]]] = []
        """Each layer, with the values that it and the layers below it add up to."""
        self._excerpt: list[int] = []
        """The positions of the state's calls, if the state is an excerpt that has only some of them."""
        self._next_call: Call | None = None
        self._planned: list[_Part] = []

    @classmethod
    def read(cls, source: sa.Connection | Ledger, run: Run, effect: int | None = None) -> StoredState:
        """Reads the run's state.

        If `effect` serves one of many calls, the state is an excerpt: it has only that call, up to two running calls,
        and the next call to start.
        """
        if run.format in ALL_WHOLE:
            return cls(Codec(source, run).state(run.state))
        return cls.read_latest(source, run, effect)

    @classmethod
    def read_latest(cls, source: sa.Connection | Ledger, run: Run, effect: int | None = None) -> StoredState:
        """Like `read`, but always asks the ledger, and so sets `entries`."""
        codec = Codec(source, run)
        values = {"run": run.id, "root": run.root_id, "effect": effect}
        rows = source.fetch(_READ, values) if isinstance(source, Ledger) else source.execute(_READ, values)
        found = sorted({_Part(*row) for row in rows}, key=lambda part: part.position)
        if (row := next((part for part in found if part.kind == _ROW), None)) is None:
            raise UnknownRun(f"Run {run.run_id} has been deleted.")
        stored = cls(codec.state(row.content))
        stored.entries, stored._parts = row.position, [part for part in found if part is not row]
        stored._add_layers(codec)
        stored._add_calls(codec, effect)
        return stored

    def _add_layers(self, codec: Codec) -> None:
        values: dict[str, Any] = {}
        for part in self._parts:
            if part.kind == _LAYER:
                values = codec.load(StateChanges, part.content).applied_to(values)
                self._layers.append((part, values))
        fields = _layered_fields(self.state)
        for path, value in values.items():
            name, _, key = path.partition("/")
            fields[name][key] = value

    def _add_calls(self, codec: Codec, effect: int | None) -> None:
        found = [part for part in self._parts if part.kind != _LAYER]
        for each in (codec.load(_CallPart, part.content) for part in found):
            self.state.calls.append(each.call)
            if each.effect:
                self.state.pending[each.effect.id] = each.effect
        if effect is not None and any(part.effect == effect for part in found):
            self._excerpt = [part.position for part in found]
            self._next_call = next((call for call in self.state.calls if call.status == "new"), None)

    def was_enough(self, newest_format: int) -> bool:
        """Whether the decision just made on this state is valid. If not, it must be made again on the whole state."""
        return not self._excerpt or (newest_format >= IN_PARTS and calls.excerpt_sufficed(self.state, self._next_call))

    def plan(self, codec: Codec, run: Run, newest_format: int) -> tuple[str, int]:
        """Returns the text and the format for the run's row. `write` then stores the parts that go with them."""
        text = self._plan(codec, newest_format)
        # The texts are searched, since asking the state would walk the values that haven't changed too.
        is_exact = any(f'"{EXACT}":' in each for each in (text, *(part.content for part in self._new_parts)))
        return text, format_for(self.state, EXTENDED if is_exact else run.format, in_parts=bool(self._planned))

    def _plan(self, codec: Codec, newest_format: int) -> str:
        state, self._planned = self.state, []
        if newest_format < IN_PARTS or not (state.pending or state.resting) or state.input is not None:
            return codec.dump(state)
        if not self._excerpt and not (self._layers and len(self._layers[0][0].content) > LARGE):
            whole = codec.dump(state)
            if len(whole) <= LARGE or len(whole) - len(codec.dump(self._rest())) <= LARGE:
                return whole
        self._planned = [*self._plan_layers(), *self._plan_calls(codec)]
        return codec.dump(self._rest())

    def write(self, connection: sa.Connection, run: Run) -> None:
        if gone := set(self._parts) - set(self._planned):
            keys = [{"of_run": run.id, "of_kind": part.kind, "of_position": part.position} for part in gone]
            connection.execute(_DELETE, keys)
        if new := self._new_parts:
            connection.execute(parts.insert(), [{"run": run.id, **part._asdict()} for part in new])

    @property
    def _new_parts(self) -> set[_Part]:
        return set(self._planned) - set(self._parts)

    @property
    def _splits_calls(self) -> bool:
        return bool(self._excerpt) or len(self.state.calls) > 1

    def _rest(self) -> RunState:
        """The part of the state that stays in the run's row.

        It is a valid state, so any release's client can read it.
        """
        rest = self.state.model_copy(update={"spec": self.state.spec.model_copy(), "session_state": {}, "context": {}})
        rest.extra_data, rest.spec.context = rest.extra_data and {}, rest.spec.context and {}
        if self._splits_calls:
            rest.calls, rest.pending = [], {key: each for key, each in rest.pending.items() if not call_of(each)}
        return rest

    def _plan_layers(self) -> list[_Part]:
        fields = _layered_fields(self.state)
        values = {f"{name}/{key}": value for name, field in fields.items() for key, value in field.items()}
        layers = self._layers.copy()
        while True:
            top, below = layers[-1] if layers else (None, {})
            # The machine replaces a value and never edits it, so one that is the same object hasn't changed.
            changed = {path: value for path, value in values.items() if path not in below or below[path] is not value}
            changes = StateChanges(values=changed, deleted=sorted(below.keys() - values))
            new = [_Part(_LAYER, len(layers), None, changes.to_json())] if changes.keys else []
            keeps_order = list(changes.applied_to(below)) == list(values)
            if top is None or (keeps_order and all(2 * len(part.content) < len(top.content) for part in new)):
                return [*(part for part, _ in layers), *new]
            layers.pop()

    def _plan_calls(self, codec: Codec) -> list[_Part]:
        if not self._splits_calls:
            return []
        effects, planned = {call_of(effect): effect for effect in self.state.pending.values()}, []
        for position, call in zip(self._excerpt or range(len(self.state.calls)), self.state.calls, strict=True):
            effect = effects.get(call.tool.tool_call_id)
            content = codec.dump(_CallPart(call=call, effect=effect))
            kind = "resting" if call.status == "running" and not call.is_at_work else call.status
            planned.append(_Part(kind, position, effect.id if effect else None, content))
        return planned


def make_whole(ledger: Ledger) -> None:
    """Puts the runs that are stored in parts together again, for an older worker that has joined. Needs no agent."""
    root_of_run = sa.select(runs.c.root).where(runs.c.id == parts.c.run).scalar_subquery()
    in_parts = sa.select(parts.c.run, root_of_run).group_by(parts.c.run)
    with ledger.connect() as connection:
        found = connection.execute(in_parts.order_by(sa.func.random()).limit(100)).all()
    for key, root in found:  # in random order, so that damaged runs can't block the rest
        with suppress(Unreadable), ledger.transaction() as connection:
            tree = Tree.lock(connection, root or key, Outbox())
            if tree and (run := tree.run(key)).format not in ALL_WHOLE:
                stored = StoredState.read(connection, run)
                text, format = stored.plan(Codec(connection, run), run, WHOLE)
                stored.write(connection, run)
                tree.update(run, state=text, format=format)


def _layered_fields(state: RunState) -> dict[str, dict[str, Any]]:
    """The state's dicts that are stored in layers.

    The session state comes last, so that adding a key to it keeps the order of all the other keys.
    """
    fields = {"given": state.spec.context, "context": state.context, "extra": state.extra_data}
    return {name: field for name, field in (fields | {"state": state.session_state}).items() if field is not None}
