"""The overview in a browser: every figure leads to the runs that it counts."""

import re
from contextlib import suppress

import pytest
from playwright.sync_api import expect

from agent_core import Agent, Price, tool
from agent_core.errors import ModelProviderError
from agent_core.support.amounts import money
from agent_core.testing import ScriptedModel, call
from agent_workers import Client
from agent_workers.ui.charts import Chart, Figure, Series, Unit, round_steps
from tests.ui.agents import MARKUP, refund
from tests.ui.support import words


@tool
def look_up() -> str:
    raise RuntimeError("The warehouse is down")


@pytest.fixture(scope="module")
def agents():
    price = Price(input=100, output=400)
    return [
        Agent(name="fine", model=ScriptedModel("Done", price=price)),
        Agent(name="clumsy", model=ScriptedModel(call("look_up"), "Sorry", price=price), tools=[look_up]),
        Agent(name="down", model=ScriptedModel(ModelProviderError("No", status_code=400), id=MARKUP)),
        Agent(name="careful", model=ScriptedModel(call("refund", order=1), "Done", id="unheard-of"), tools=[refund]),
    ]


@pytest.fixture
def known_runs(site, client):
    """Each run's message is its agent's name. Another tenant has the same runs."""
    with Client(**site.urls, tenant="another") as another:
        names = ("fine", "clumsy", "down", "careful")
        for run in [each.submit(name, name) for each in (client, another) for name in names]:
            with suppress(ModelProviderError):
                run.result()


def listed(page):
    expect(page.get_by_role("heading", name="Runs", exact=True)).to_be_visible()
    return sorted(page.locator(".runs .message > a").all_inner_texts())


@pytest.mark.usefixtures("known_runs")
def test_each_part_leads_to_its_runs(sized_page, client):
    page = sized_page
    page.goto("/ui")
    page.get_by_role("link", name="Overview").click()
    page.get_by_role("link", name="Last month").click()

    def behind(marks):
        """The runs behind all of these marks, since midnight may fall among the test's runs."""
        found = []
        expect(marks.first).to_be_visible()
        for mark in marks.all():
            mark.click()
            found += listed(page)
            page.go_back()
        return sorted(found)

    assert behind(page.locator("#outcomes svg .completed")) == ["clumsy", "fine"]
    assert behind(page.locator("#outcomes svg .error")) == ["down"]
    assert behind(page.locator("#durations svg a.median")) == ["clumsy", "fine"]
    assert behind(page.locator("#backlog svg a").last) == ["careful"]
    assert behind(page.locator("#cost svg .cost")) == ["careful", "clumsy", "fine"]
    assert behind(page.locator("#failing-tools").get_by_role("link", name="look_up")) == ["clumsy"]
    assert behind(page.locator("#failing-models").get_by_role("link", name=MARKUP)) == ["down"]

    spent = sum(row.cost or 0 for row in client.usage(by="model"))
    expect(page.locator("#cost .legend li")).to_have_text([f"Known cost {money(spent)}", "Price unknown 1 request"])
    expect(page.locator("#outcomes .legend li")).to_have_text(["Completed 2 runs", "Failed 1 run", "Paused 1 run"])
    expect(page.locator("#workers tbody td")).to_have_text(
        ["Not set", "agents", re.compile(r"^\d+$"), re.compile("ago")]
    )
    page.get_by_text("Runs by outcome as a table").click()
    assert behind(page.locator("#outcomes table").get_by_role("link").last) == ["careful"]


@pytest.mark.usefixtures("known_runs")
@pytest.mark.parametrize("period", ["hour", "day"])
def test_the_shorter_periods_count_the_same_runs(http, period):
    shown = words(http.get("/ui/overview", params={"period": period}))

    assert "Completed 2 runs Failed 1 run Paused 1 run" in shown
    assert "Unfinished 1 run now" in shown
    assert "Some prices are unknown" in shown


def test_a_tenant_without_runs_is_told_so_and_a_wrong_period_is_named(http):
    empty, wrong = http.get("/ui/overview"), http.get("/ui/overview?period=year")

    assert "No run was submitted in this period." in words(empty)
    assert "<svg" not in empty.text
    assert wrong.status_code == 422
    assert "There is no period 'year'. They are: hour, day, month." in words(wrong)


def test_bars_stand_on_one_another_under_round_ticks_and_the_smallest_can_be_seen():
    series = [Series("", "", [Figure(value, "", ""), None]) for value in (1500, 750, 30)]
    chart = Chart("", "bars", Unit("", round_steps(0), str), ["first", "second"], series)

    assert chart.ticks == [0, 1000, 2000, 3000]
    assert [(bar.y, bar.height) for _, bar in chart.bars()] == [(51, 49), (26, 25), (24, 2)]
