"""A run's earlier session states can be read back, and cost only as much as what changed."""

from collections import Counter, OrderedDict

import pytest
import sqlalchemy as sa
from hypothesis import example, given
from hypothesis import strategies as st

from agent_core import tool
from agent_core.testing import call
from agent_core.values.request import is_same
from agent_workers import Conflict
from agent_workers.ledger import past_states, reads, undo
from agent_workers.ledger.tables import journal
from tests.scenarios.scripts import add, make

KEYS = st.sampled_from(["a", "b", "new", 1])
VALUES = st.recursive(
    st.sampled_from([None, True, 1, 1.0, "", "a", "ab", "ba\0", "new"]),
    lambda inner: st.lists(inner, max_size=3) | st.tuples(inner, inner) | st.dictionaries(KEYS, inner),
    max_leaves=8,
)
STATES = st.dictionaries(st.sampled_from("abc"), VALUES)


def put(item: str, agent) -> str:
    agent.session_state["cart"].append(item)
    agent.session_state.pop("coupon", None)
    return "In the cart"


def states_of(stage, handle):
    """The state at the start, and before each model request."""
    run = reads.run(stage.ledger, "", handle.run_id)
    entries = stage.rows(sa.select(journal.c.entry).filter_by(run=run.id, kind="model").order_by(journal.c.entry))
    found = [past_states.at_start(stage.ledger, run), *(past_states.before(stage.ledger, run, n) for (n,) in entries)]
    return [{key: value for key, value in each.items() if not key.startswith("current_")} for each in found]


def stored_size(stage):
    return sum(len(text or "") for (text,) in stage.rows(sa.select(journal.c.undo)))


@given(STATES, STATES)
@example({"a": Counter(x=1, y=2)}, {"a": Counter(y=3)})
@example({"a": OrderedDict(x=1, y=2)}, {"a": OrderedDict(y=2, x=1)})
@example({"a": [1, 1]}, {"a": [1, 1, 1]})
def test_undoing_a_change_gives_exactly_the_earlier_state(before, after):
    assert is_same(undo.apply(undo.between(before, after), after), before)


@given(*[st.lists(st.integers(0, 2), max_size=7)] * 2)
def test_undoing_a_change_to_a_list_of_repeated_items(before, after):
    assert undo.apply(undo.between({"a": before}, {"a": after}), {"a": after}) == {"a": before}


@pytest.mark.parametrize("kept", [range(1, 101), range(3, 101), range(-2, 98), [0, *range(3, 102)]])
def test_items_that_only_move_are_not_stored(kept):
    before, after = ({"recent": [f"<{number}>" for number in numbers]} for numbers in (range(100), kept))
    patch = undo.between(before, after)
    assert undo.apply(patch, after) == before
    assert patch.count("<") == len(set(range(100)) - set(kept))


def test_the_state_is_known_at_the_start_and_at_each_request(stage):
    def instructions(agent):
        agent.session_state["greeted"] = True
        return "Sell."

    replies = [call("put", item="tea"), call("put", item="jam")], call("put", item="oil"), "Done"
    agent = make(*replies, tools=[put], instructions=instructions, session_state={"cart": []})
    run = stage.submit(agent, session_state={"coupon": "X"})
    stage.work()
    assert states_of(stage, run) == [
        {"cart": [], "coupon": "X"},
        {"cart": [], "coupon": "X", "greeted": True},
        {"cart": ["tea", "jam"], "greeted": True},
        {"cart": ["tea", "jam", "oil"], "greeted": True},
    ]


def test_what_another_run_changed_during_a_pause_is_undone_too(stage):
    careful = make(call("add", a=1, b=2), "Done", tools=[tool(requires_confirmation=True)(add)], name="careful")
    run = stage.submit(careful, session_id="s", session_state={"cart": []})
    stage.work()
    stage.submit(make(call("put", item="tea"), "Done", tools=[put], name="other"), session_id="s")
    stage.work()
    [waiting] = run.result(0).tools
    waiting.confirmed = True
    run.resume([waiting])
    stage.work()
    assert states_of(stage, run) == [{"cart": []}, {"cart": []}, {"cart": ["tea"]}]


def test_nothing_is_stored_for_a_state_that_does_not_change(stage):
    agent = make(call("add", a=1, b=2), "Done", tools=[add], session_state={"book": "x" * 100_000})
    for user_id in ("ann", None):
        stage.submit(agent, session_id="s", user_id=user_id, session_state={"page": 1})
        stage.work()
    assert stored_size(stage) == 0


def test_a_list_that_grows_at_every_turn_costs_the_same_at_each(stage):
    agent = make(*[call("put", item="x" * 2000)] * 12, "Done", tools=[put], session_state={"cart": []})
    run = stage.submit(agent)
    stage.work()
    assert [len(state["cart"]) for state in states_of(stage, run)] == [0, *range(13)]
    assert stored_size(stage) < 12 * 100


def test_the_state_before_a_tool_that_an_earlier_release_ran_is_unknown(stage):
    handle = stage.submit(make(call("put", item="tea"), "Done", tools=[put], session_state={"cart": []}))
    stage.work()
    with stage.ledger.connect() as connection:
        connection.execute(journal.update().values(undo=None))
    run = reads.run(stage.ledger, "", handle.run_id)
    assert past_states.before(stage.ledger, run, 4)["cart"] == ["tea"]
    with pytest.raises(Conflict, match="earlier release"):
        past_states.before(stage.ledger, run, 2)
