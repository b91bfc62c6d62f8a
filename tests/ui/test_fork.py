"""Forking a run from its page."""

import re

import pytest
from playwright.sync_api import expect

from agent_core import Agent
from agent_core.testing import ScriptedModel, call
from agent_workers.ledger import keys
from tests.support.gateway import heard
from tests.ui.support import button, words

looked_up = []


def look_up(order: int) -> str:
    looked_up.append(order)
    return f"Order {order} is late."


@pytest.fixture(scope="module")
def agents():
    support = Agent(name="support", model=ScriptedModel(call("look_up", order=7), "It is on time."), tools=[look_up])
    return [support, Agent(name="mended", model=ScriptedModel(heard), instructions="Read the results.")]


@pytest.fixture
def run(client):
    looked_up.clear()
    (run := client.submit("support", "Where is order 7?")).result(60)
    return run


def test_an_operator_forks_a_run_with_a_mended_agent_and_finds_each_from_the_other(sized_page, run):
    page = sized_page
    page.goto(f"/ui/runs/{run.run_id}")
    expect(page.get_by_role("link", name=re.compile(r"^Fork #\d$"))).to_have_text(["Fork #1", "Fork #2"])
    expect(page.get_by_text("later tools will really run")).to_be_visible()
    page.get_by_role("link", name="Fork #2").click()
    expect(page.get_by_text("Later tools will really run.")).to_be_visible()
    expect(page.get_by_label("Agent")).to_have_value("support")
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
    page.get_by_label("Agent").select_option("mended")
    page.get_by_label("Message").fill("<b>Sure?</b>")
    button(page, "Start the fork").click()

    expect(page.locator(".said.agent")).to_contain_text("Where is order 7? | | Order 7 is late. | <b>Sure?</b>")
    expect(page.get_by_text("Before the fork: call of look_up")).to_be_visible()
    assert looked_up == [7]
    forks_page = page.url
    page.locator("#forked-from").get_by_role("link").click()
    expect(page.locator(".said.agent")).to_contain_text("It is on time.")
    page.locator("#forks").get_by_role("link").click()
    expect(page).to_have_url(forks_page)


def test_a_refused_fork_says_why_and_keeps_what_was_typed(http, client, run):
    place = {"run": run.run_id, "at": 1}
    refused = http.post("/ui/fork", params=place, data={"agent": "gone", "message": "Typed"})
    assert refused.status_code == 404
    assert all(text in words(refused) for text in ("No worker has registered agent 'gone'", "Typed"))
    assert "from 1 to 2" in words(http.get("/ui/fork", params=place | {"at": 3}))
    assert len(client.list()) == 1


def test_a_viewer_sees_the_numbers_and_no_control(http, client, tenant, run):
    http.post("/ui/sign-in", data={"key": keys.create(client._backend.ledger, tenant.name, "reader", "viewer")})
    shown = words(http.get(f"/ui/runs/{run.run_id}"))
    assert ("#2" in shown, "fork" in shown.lower()) == (True, False)
