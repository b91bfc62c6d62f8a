"""What a run costs, and the budget for it."""

import pytest

from agent_core import BudgetExceeded, Memory, Price, Reply, Usage, tool
from agent_core.testing import ScriptedModel, call
from tests.scenarios.scripts import add, make, steps, transfer

PRICE = Price(input=2, output=10)
MILLION = Usage(input_tokens=1_000_000)
"""Costs $2 at `PRICE`."""


def paid(content="", *calls, usage=MILLION):
    return Reply(content, list(calls), usage)


def priced(*script, price=PRICE, **options):
    return ScriptedModel(*script, price=price, **options)


def test_each_kind_of_token_has_its_own_price(drive):
    usage = Usage(input_tokens=1000, cached_tokens=600, cache_write_tokens=100, output_tokens=50, reasoning_tokens=20)
    model = priced(paid("Hi", usage=usage), price=Price(2, 10, cached=0.5, cache_write=3))
    assert drive(make(model=model)).cost == pytest.approx((300 * 2 + 600 * 0.5 + 100 * 3 + 50 * 10) / 1e6)


def test_a_listed_model_needs_no_price(drive):
    usage = Usage(input_tokens=1000, cached_tokens=400, output_tokens=100)
    model = ScriptedModel(paid("Hi", usage=usage), id="gpt-4o-2024-08-06")
    assert drive(make(model=model)).cost == pytest.approx((600 * 2.5 + 400 * 1.25 + 100 * 10) / 1e6)


def test_members_reasoning_memories_and_summaries_all_count(drive):
    inner = make(name="inner", model=priced(paid("Deep")))
    member = make(name="bo", model=priced(paid("", transfer("inner")), paid("Found")), team=[inner])
    notes = priced(paid(), paid('{"summary": "Short"}'), id="notes")
    agent = make(
        model=priced(paid("", transfer("bo")), paid("Done")),
        team=[member],
        reasoning_model=priced(lambda _: paid(str(steps("Think")).replace("'", '"')), id="thinker"),
        memory=Memory(model=notes),
        enable_user_memories=True,
        enable_session_summaries=True,
    )
    response = drive(agent, user_id="ann")
    assert response.cost == 2 * 8
    assert drive.session(agent).memory["runs"][0]["cost"] == 2 * 8
    if drive.on_workers:
        usage = drive.client(agent).get(response.run_id).usage()
        assert {model: used.cost for model, used in usage.items()} == {"scripted": 10, "notes": 4, "thinker": 2}


def test_a_member_that_pauses_is_counted_once(drive):
    member = make(name="bo", model=priced(paid("", call("add", a=1, b=2)), paid("3")))
    member.tools = [tool(requires_confirmation=True)(add)]
    agent = make(model=priced(paid("", transfer("bo")), paid("Done")), team=[member])
    paused = drive(agent)
    assert paused.cost == 4
    paused.tools_requiring_confirmation[0].confirmed = True
    assert drive.resume(agent, paused).cost == 8


def test_one_unknown_price_makes_the_cost_unknown(drive):
    agent = make(model=priced(paid("", transfer("bo")), paid("Done")), team=[make("Found", name="bo", role="Finds")])
    assert drive(agent).cost is None
    assert drive(make("Hi")).cost is None


def test_a_free_model_costs_zero_and_one_that_reports_no_tokens_is_unknown(drive):
    assert drive(make(model=priced("Hi", price=Price(0, 0)))).cost == 0
    assert drive(make(model=priced(Reply("Hi")))).cost is None


def test_one_request_with_no_count_of_tokens_makes_the_cost_unknown(drive):
    member = make(name="bo", model=priced(Reply("Found")))
    response = drive(agent := make(model=priced(paid("", transfer("bo")), paid("Done")), team=[member]))
    assert response.cost is None
    if drive.on_workers:
        assert drive.client(agent).get(response.run_id).usage()["scripted"].cost is None


def test_a_cost_budget_stops_the_run_once_it_is_passed(drive):
    agent = make(model=priced(lambda _: paid("", call("add", a=1, b=2))), tools=[add], cost_budget=4)
    with pytest.raises(BudgetExceeded, match=r"The run cost \$6\.00; its budget is \$4\.00"):
        drive(agent)
    assert len(agent.model.requests) == 3


def test_a_member_gets_what_is_left_of_the_cost_budget(drive):
    member = make(name="bo", model=priced(lambda _: paid("", call("add", a=1, b=2))), tools=[add])
    agent = make(model=priced(paid("", transfer("bo")), paid("Done")), team=[member], cost_budget=5)
    with pytest.raises(BudgetExceeded, match=r"cost \$6\.00"):
        drive(agent)
    assert (len(agent.model.requests), len(member.model.requests)) == (1, 2)


def test_a_cost_budget_makes_no_request_to_a_model_that_has_lost_its_price(drive):
    agent = make(model=priced("Hi"), cost_budget=1)
    agent.model.price = None
    with pytest.raises(drive.raised(ValueError), match=r"'scripted' is unknown\. Give the model price=Price"):
        drive(agent)
    assert agent.model.requests == []
