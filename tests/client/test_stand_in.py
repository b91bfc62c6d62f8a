"""`client.agent(name)` and an `Agent` are given the same calls, and must show the same."""

import io
from dataclasses import replace

import pytest
from rich.console import Console

from agent_core import Agent, Conflict, UnknownRun, tool
from agent_core.testing import ScriptedModel, call
from agent_workers.testing import embedded


@tool(requires_confirmation=True)
def refund(order: int) -> str:
    return f"refunded {order}"


def refunder(request):
    return "Done." if request.messages[-1].role == "tool" else call("refund", order=7)


AGENTS = {
    "plain": Agent(name="plain", model=ScriptedModel(lambda _: "Hi.")),
    "anns": Agent(name="anns", model=ScriptedModel(lambda _: "Hi."), user_id="ann"),
    "refunds": Agent(name="refunds", model=ScriptedModel(refunder), tools=[refund], store_events=True),
}


@pytest.fixture(scope="module")
def workers():
    with embedded(AGENTS.values()) as client:
        yield client


@pytest.fixture(params=["agent", "stand-in"])
def make(request, workers):
    return workers.agent if request.param == "stand-in" else lambda name: replace(AGENTS[name])


def lettered(session_ids):
    """The first session is "a", the second "b", and so on."""
    order = list(dict.fromkeys(session_ids))
    return "".join(chr(ord("a") + order.index(each)) for each in session_ids)


@pytest.mark.parametrize(
    ("name", "users", "sessions"),
    [
        ("plain", "ann - ann", "aaa"),
        ("plain", "- ann - bob", "aaab"),
        ("plain", "ann bob ann bob", "abab"),
        ("plain", "ann bob - ann - cy -", "abcacdc"),
        ("anns", "- bob - ann", "abaa"),
        ("anns", "bob - bob", "aba"),
    ],
)
def test_runs_that_name_no_session_get_one_by_their_user(make, name, users, sessions):
    agent = make(name)
    runs = [agent.run("Hi", user_id=None if user == "-" else user) for user in users.split()]
    assert lettered([run.session_id for run in runs]) == sessions
    assert agent.session_id == runs[-1].session_id


def test_a_named_session_becomes_current_but_is_not_given_to_another_user(make, request):
    agent, named = make("plain"), request.node.name
    agent.run("Hi", user_id="ann", session_id=named)
    assert [agent.run("Hi", user_id=user).session_id == named for user in (None, "ann", "bob")] == [True, True, False]


def test_a_run_for_nobody_joins_no_users_session_once_there_are_two(make, request):
    agent, named = make("plain"), {user: f"{request.node.name}-{user}" for user in ("ann", "bob")}
    for user, session_id in named.items():
        agent.run("Hi", user_id=user, session_id=session_id)
    assert agent.run("Hi").session_id not in named.values()


def test_an_empty_id_counts_as_none(make):
    agent = make("plain")
    first, second = agent.run("Hi"), agent.run("Hi", session_id="", user_id="")
    assert (second.session_id, second.user_id) == (first.session_id, None)


def test_a_pause_is_continued_once_and_only_under_its_own_session_and_user(make):
    agent = make("refunds")
    with pytest.raises(UnknownRun, match="no run to continue"):
        agent.continue_run()
    paused = agent.run("Refund 7", user_id="ann")
    paused.tools[0].confirmed = True

    with pytest.raises(ValueError, match="updated_tools"):
        agent.continue_run(run_id=paused.run_id)
    with pytest.raises(UnknownRun, match="isn't in session 'other'"):
        agent.continue_run(session_id="other")
    with pytest.raises(UnknownRun, match="User 'bob' has no run"):
        agent.continue_run(user_id="bob")
    assert agent.continue_run(user_id="ann").content == "Done."
    with pytest.raises(Conflict):
        agent.continue_run(paused)


def test_continuing_gives_a_user_to_a_run_that_had_none():
    agent = replace(AGENTS["refunds"])
    paused = agent.run("Refund 7")
    paused.tools[0].confirmed = True
    assert agent.continue_run(user_id="ann").user_id == "ann"
    assert agent.run("Refund 7", user_id="bob").session_id != paused.session_id


def test_on_workers_continuing_a_run_gives_nobody_a_claim_on_its_session(workers):
    session_id = workers.agent("plain").run("Hi", user_id="owner").session_id
    agent = workers.agent("refunds")
    agent.run("Refund 7", session_id=session_id).tools[0].confirmed = True

    response = agent.continue_run(user_id="stranger")
    workers.forget_user("stranger")

    assert (response.content, response.user_id) == ("Done.", None)
    assert workers.get_session(session_id).user_id == "owner"


@pytest.mark.parametrize(("first", "then"), [(True, None), (None, True)])
def test_each_call_decides_which_of_its_events_are_stored(make, first, then):
    agent = make("refunds")
    agent.run("Refund 7", stream_intermediate_steps=first).tools[0].confirmed = True
    stored = {event.event for event in agent.continue_run(stream_intermediate_steps=then).events}
    assert ("RunStarted" in stored, "RunContinued" in stored) == (bool(first), bool(then))


@pytest.mark.parametrize("method", ["run", "continue_run", "print_response"])
def test_an_unknown_option_is_refused_by_name(make, method):
    with pytest.raises(TypeError, match=rf"{method}\(\) got an unexpected keyword argument 'sesion_id'"):
        getattr(make("plain"), method)(sesion_id="s")


def test_both_print_the_same(workers):
    screens = [io.StringIO(), io.StringIO()]
    for agent, screen in zip([replace(AGENTS["refunds"]), workers.agent("refunds")], screens, strict=True):
        agent.print_response("Refund 7", console=Console(file=screen))
    assert "awaits approval" in screens[0].getvalue()
    assert screens[0].getvalue() == screens[1].getvalue()


def test_a_new_stand_in_that_repeats_a_key_gets_the_same_run_and_keeps_to_its_session(workers):
    first, again = workers.agent("plain"), workers.agent("plain")
    run = first.run("Hi", idempotency_key="once")
    assert again.run("Hi", idempotency_key="once").run_id == run.run_id
    assert again.run("More").session_id == run.session_id


def test_a_session_that_workers_refuse_does_not_become_the_stand_ins(workers):
    anns, agent = workers.agent("plain").run("Hi", user_id="ann").session_id, workers.agent("plain")
    bobs = agent.run("Hi", user_id="bob").session_id
    with pytest.raises(Conflict):
        agent.run("Hi", user_id="bob", session_id=anns)
    assert agent.run("Hi", user_id="bob").session_id == bobs
