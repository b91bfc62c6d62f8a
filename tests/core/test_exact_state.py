"""State comes back from storage exactly as it went in, or is refused or warned of by its key."""

import json
import logging
from collections import Counter, OrderedDict, defaultdict
from enum import IntFlag, StrEnum
from typing import NamedTuple

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from agent_core import SqliteStorage, tool
from agent_core.storage.session import AgentSession
from agent_core.testing import call
from agent_core.values import python_types
from agent_core.values.request import RunInput, RunSpec, StateChanges
from agent_core.values.state import RunState
from agent_workers.ledger import formats
from tests.scenarios.scripts import make


class Plan(StrEnum):
    free = "free"


class Rights(IntFlag):
    read = 1
    write = 2


class Point(NamedTuple):
    x: object
    y: object = 0


TEXTS = st.sampled_from(["", "a", "1", "null", "$exact", "tuple", "é", "\0", "\ud800"])
SCALARS = st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | TEXTS
KEYS = SCALARS | st.sampled_from([Plan.free, Rights.read])
DICTS = st.sampled_from([dict, OrderedDict, lambda items: defaultdict(list, items)])
VALUES = st.recursive(
    KEYS | st.just(Rights.read | Rights.write) | st.lists(TEXTS).map(Counter),
    lambda inner: st.one_of(
        st.lists(inner, max_size=3),
        st.lists(inner, max_size=3).map(tuple),
        st.builds(Point, inner, st.none()),
        st.builds(lambda kind, items: kind(items), DICTS, st.dictionaries(KEYS, inner, max_size=3)),
    ),
    max_leaves=6,
)


@pytest.fixture(scope="module")
def storage():
    return SqliteStorage("sessions", db_url="sqlite://")


@settings(derandomize=True, max_examples=60, deadline=None, database=None)
@given(st.sampled_from(["a", "$exact", "\0"]), VALUES, VALUES)
def test_any_state_is_the_same_after_a_pause_and_in_a_later_run(storage, key, first, second):
    seen = []

    def put(agent, second_time: bool):
        seen.append(agent.session_state.get(key))
        agent.session_state[key] = second if second_time else first

    script = call("put", second_time=False), call("approved", second_time=True), "ok"
    agent = make(*script, tools=[put, tool(put, name="approved", requires_confirmation=True)], storage=storage)
    paused = agent.run("Hi")
    paused.tools[1].confirmed = True
    agent.continue_run(run_id=paused.run_id, updated_tools=paused.tools)
    make(*script, tools=agent.tools, storage=storage, extra_data={"a": first}).run("Hi", session_id=paused.session_id)
    assert repr(seen) == repr([None, first, second])
    assert repr(storage.read(paused.session_id).extra_data) == repr({"a": first})


def test_the_stored_json_is_plain_and_plain_data_has_nothing_beside_it():
    stored = AgentSession(session_id="s", session_data={"session_state": {"cart": {7: (1, "\0")}, "n": 1}}).to_dict()
    assert stored["session_data"] == {"session_state": {"cart": {"7": [1, "\ufffd"]}, "n": 1}}
    assert [path for path, _ in json.loads(stored["$exact"])] == [["session_data", "session_state", "cart"]]
    assert StateChanges(values={"cart": {"7": [1]}}).to_dict() == {"values": {"cart": {"7": [1]}}, "deleted": []}


def test_a_class_is_found_by_a_process_that_has_only_defined_it_and_a_missing_one_is_logged(caplog):
    text = StateChanges(values={"at": Point(Plan.free)}).to_json()
    python_types._classes.clear()
    assert repr(StateChanges.model_validate_json(text).values) == repr({"at": Point(Plan.free)})
    with caplog.at_level(logging.WARNING):
        assert StateChanges.model_validate_json(text.replace(":Point", ":Gone")).values == {"at": (Plan.free, 0)}
    assert "Gone" in caplog.text


def test_a_class_that_cannot_be_stored_is_named_with_its_key_and_the_run_goes_on(storage, caplog):
    agent = make("ok", session_state={"scores": [defaultdict(lambda: 1, {2: 3})]}, storage=storage)
    with caplog.at_level(logging.WARNING):
        session = storage.read(agent.run("Hi").session_id)
    assert repr(session.state["scores"]) == "[{2: 3}]"
    assert "session_state['scores'] holds a defaultdict" in caplog.text


@pytest.mark.parametrize("state", [{"cart": {1}}, {"cart": [float("nan")]}, {"cart": {(1, 2): 3}}, {"cart\ud800": 1}])
def test_what_cannot_be_stored_is_refused_by_its_key(storage, state):
    with pytest.raises(TypeError, match=r"session_state\['cart"):
        make("ok", session_state=state, storage=storage).run("Hi")


def test_a_change_of_order_or_of_type_alone_is_a_change():
    before = {"recent": OrderedDict(a=1, b=2), "pair": (1, 2), "keys": {1: 0}}
    after = {"recent": OrderedDict(b=2, a=1), "pair": (True, 2), "keys": {1.0: 0}}
    assert StateChanges.between(before, after).keys == list(before)


def test_a_run_that_begins_with_such_data_is_kept_from_workers_that_would_flatten_it():
    begun = [RunState.begin(RunSpec(run_id="r", session_id="s", context={"a": a}), RunInput()) for a in ([1], (1,))]
    assert [formats.format_for(state) for state in begun] == [formats.WHOLE, formats.EXTENDED]
