"""What the pages and `runs show` say of a run that was stopped in the middle of its work."""

import asyncio
import json
import threading
from collections import defaultdict

import psycopg
import pytest
import redis
from playwright.sync_api import expect

from agent_core import Agent, RunStatus, ToolContext, tool
from agent_core.errors import ModelProviderError
from agent_core.testing import ScriptedModel, call
from agent_workers.settings import Settings
from agent_workers.ui.app import create_app
from tests.support.fleet import fleet  # noqa: F401
from tests.support.waiting import wait_until
from tests.ui.agents import MARKUP, agent, broken, hand_to, nap, refund, released
from tests.ui.support import WIDTHS, button, serving

entered = defaultdict(threading.Event)
"""By run id."""


def pay(context: ToolContext, fails: bool = False) -> str:
    entered[context.root_run_id].set()
    released[context.tenant].wait()
    if fails:
        raise OSError("The bank said no")
    return f"paid {MARKUP}"


@tool(timeout=0.2)
def pay_soon(context: ToolContext) -> str:
    return pay(context)


def pay_in_steps(context: ToolContext) -> str:
    context.step("charge", lambda: pay(context))
    return context.step("ship", str, "shipped")


@tool(max_concurrency=1)
async def look_up(context: ToolContext) -> str:
    context.progress("Looking")
    await asyncio.Event().wait()


def start_payer(context: ToolContext) -> str:
    return context.run("payer", "Pay").content


async def speak(request):
    request.on_reasoning("Let me think")
    request.on_text(f"Once upon {MARKUP}")
    if request.messages[-1].text == "Break off":
        raise ModelProviderError("The line went dead", 400)
    await asyncio.Event().wait()


@pytest.fixture(scope="module")
def agents():
    calls = [call(name) for name in ("pay", "look_up", "broken", "nap", "look_up")]
    calls += [call("pay", fails=True), call("refund", order=7)]
    return [
        agent("busy", calls, tools=[pay, look_up, broken, nap, refund]),
        agent("payer", call("pay"), tools=[pay]),
        agent("hasty", call("pay_soon"), tools=[pay_soon]),
        agent("stepper", call("pay_in_steps"), tools=[pay_in_steps]),
        agent("boss", hand_to("clerk"), team=[agent("clerk", call("pay"), tools=[pay])]),
        agent("parent", call("start_payer"), tools=[start_payer]),
        Agent(name="teller", model=ScriptedModel(speak)),
    ]


def execute(database_url, statement):
    with psycopg.connect(database_url) as database:
        database.execute(statement)


def calls_of(page, name):
    return page.locator("#conversation .call").filter(has=page.locator("code").get_by_text(name, exact=True))


def reload_until(page, *words):
    """Quicker than the page of an ended run, which refreshes itself only every few seconds."""
    wait_until(lambda: page.reload() and all(map(page.locator("main").text_content().count, words)), what=str(words))


def open_once_paying(page, run):
    wait_until(entered[run.run_id].is_set)
    page.goto(f"/ui/runs/{run.run_id}")


def test_each_unfinished_call_says_what_is_known_of_it(sized_page, client, tenant):
    page, run = sized_page, client.submit("busy", "Go")
    page.goto(f"/ui/runs/{run.run_id}")
    for step, count in (("kind-tool.is-running", 3), ("is-retried", 1), ("kind-sleep", 1), ("is-gated", 1)):
        expect(page.locator(f"#steps .{step}")).to_have_count(count)
    expect(page.locator("#steps")).to_contain_text("Looking")
    page.on("dialog", lambda dialog: dialog.accept())
    button(page, "Cancel the run").click()

    expect(page.locator("#status")).to_have_text("Cancelled")
    reload_until(page, "still running", "It was interrupted")
    expect(calls_of(page, "pay").locator(".tag")).to_have_text(["still running"] * 2)
    expect(calls_of(page, "look_up").first).to_contain_text("It was interrupted, and may have acted.")
    expect(calls_of(page, "broken")).to_contain_text("It had failed, and wasn't tried again.")
    expect(calls_of(page, "nap")).to_contain_text("It had begun, and was waiting for a sleep to end.")
    expect(calls_of(page, "look_up").last.locator(".tag")).to_have_text("never started")
    expect(calls_of(page, "refund")).to_contain_text("It never started: it was waiting for approval.")
    tenant.release()
    reload_until(page, "finished late", "failed late")
    for where in ("#conversation", "#steps"):
        expect(page.locator(where)).to_contain_text(f"paid {MARKUP}")
        expect(page.locator(where)).to_contain_text("The bank said no")
    expect(calls_of(page, "pay").locator(".tag")).to_have_text(["finished late", "failed late"])
    expect(page.locator("main")).not_to_contain_text("No result yet")
    expect(page.locator("#status")).to_have_text("Cancelled")
    assert [step.kind for step in run.steps()].count("model") == 1
    assert not any("paid" in (each.result or "") for each in run.result().tools)


@pytest.mark.parametrize("name", ["boss", "parent"])
def test_a_late_result_below_a_cancelled_run_shows_on_both_pages(page, client, tenant, name):
    open_once_paying(page, run := client.submit(name, "Go"))
    run.cancel()
    reload_until(page, "still running")
    expect(page.locator("#steps .depth-1.kind-tool")).to_contain_text("still running")
    expect(page.locator("#conversation .call .tag")).to_have_text("interrupted")
    tenant.release()
    page.locator("#steps .is-cancelled a").click()
    expect(calls_of(page, "pay")).to_contain_text(f"paid {MARKUP}")


def test_a_run_that_timed_out_shows_its_late_result_and_keeps_it_through_a_retry(page, site, client, tenant):
    open_once_paying(page, client.submit("payer", "Go", timeout=3600))
    execute(site.urls["database_url"], "UPDATE aw_runs SET deadline = 0 WHERE deadline IS NOT NULL")
    reload_until(page, "run_timeout", "still running")
    tenant.release()
    reload_until(page, "finished late")
    expect(calls_of(page, "pay")).to_contain_text("finished late")
    button(page, "Retry").click()
    expect(page.locator("#status")).to_have_text("Completed")
    expect(page.locator("#steps .kind-tool.is-cancelled")).to_contain_text(f"paid {MARKUP}")


def test_a_tool_that_outlives_its_own_timeout_shows_what_the_model_never_saw(page, client, tenant):
    run = client.submit("hasty", "Go")
    assert "timed out" in run.result().content
    page.goto(f"/ui/runs/{run.run_id}")
    reload_until(page, "still running")
    tenant.release()
    reload_until(page, "finished late")
    for where in (calls_of(page, "pay_soon"), page.locator("#steps .kind-tool")):
        expect(where).to_contain_text(f"paid {MARKUP}")
        expect(where).to_contain_text("timed out")
    assert "paid" not in run.result().content


def test_a_tool_that_was_stopped_between_its_steps_is_not_said_to_have_finished(page, client, tenant):
    open_once_paying(page, run := client.submit("stepper", "Go"))
    run.cancel()
    reload_until(page, "still running")
    tenant.release()
    reload_until(page, "a step of it went on")
    expect(calls_of(page, "pay_in_steps")).to_contain_text("Step 'charge' gave: paid")
    expect(calls_of(page, "pay_in_steps").locator(".tag")).to_have_text("interrupted")


def test_streamed_text_stays_when_redis_has_lost_it(sized_page, site, client):
    page, run = sized_page, client.submit("teller", "Go", stream=True)
    page.goto(f"/ui/runs/{run.run_id}")
    expect(page.locator("#draft")).to_contain_text("Once upon")
    run.cancel()
    with redis.Redis.from_url(site.urls["redis_url"]) as server:
        assert server.delete(*server.keys(f"aw:events:*:{run.run_id}"))
    page.reload()
    expect(page.locator(".said.agent")).to_have_text(f"teller (cut short) Once upon {MARKUP}")
    page.get_by_text("The model's reasoning (cut short)").click()
    expect(page.get_by_text("Let me think")).to_be_visible()
    page.get_by_role("link", name=run.session_id).click()
    expect(page.locator(".exchange .said.agent")).to_have_text(f"teller (cut short) Once upon {MARKUP}")


def test_streamed_text_stays_when_the_model_breaks_off(page, client):
    run = client.submit("teller", "Break off", stream=True)
    page.goto(f"/ui/runs/{run.run_id}")
    expect(page.locator("#status")).to_have_text("Failed")
    expect(page.locator(".said.agent")).to_have_text(f"teller (cut short) Once upon {MARKUP}")


WORKER = """
    import asyncio, threading
    from agent_core import Agent
    from agent_core.testing import ScriptedModel, call

    def pay() -> str:
        print("paying", flush=True)
        threading.Event().wait()

    async def speak(request):
        request.on_text("Once upon a time")
        await asyncio.Event().wait()

    payer = Agent(name="payer", model=ScriptedModel(call("pay")), tools=[pay])
    teller = Agent(name="teller", model=ScriptedModel(speak))
"""


def test_the_truth_outlasts_a_worker_that_dies_and_one_that_comes_back(page, fleet):  # noqa: F811
    fleet.write(WORKER)
    worker, client = fleet.worker("first"), fleet.client
    payer, teller = client.submit("payer", "Go"), client.submit("teller", "Go", stream=True)
    settings = Settings(_env_file=None, database_url=fleet.database_url, redis_url=fleet.redis_url)
    with serving(create_app(settings)) as url:

        def text_of(path, selector):
            page.goto(f"{url}/ui{path}")
            return page.locator(selector).all_inner_texts()

        def elapsed():
            return text_of("", "td.figure.extra"), text_of(f"/runs/{teller.run_id}", "dt:text('Elapsed') + dd")

        worker.wait_for("paying")
        payer.cancel()
        wait_until(lambda: text_of(f"/runs/{payer.run_id}", ".call .tag") == ["still running"])
        wait_until(lambda: text_of(f"/runs/{teller.run_id}", "#draft"))
        worker.kill()
        teller.cancel()
        with redis.Redis.from_url(fleet.redis_url) as server:
            server.delete(*server.keys("aw:events:*"))
        execute(fleet.database_url, "UPDATE aw_workers SET lease_ends = 0")
        before = elapsed()

        fleet.worker("second")
        wait_until(lambda: ("persist", "completed") in [(step.kind, step.status) for step in teller.steps()])
        assert elapsed() == before
        for width in WIDTHS.values():
            page.set_viewport_size({"width": width, "height": 800})
            assert "Once upon a time" in text_of(f"/runs/{teller.run_id}", ".said.agent")[0]
            assert (
                "Its worker stopped while it ran, so it may have acted." in text_of(f"/runs/{payer.run_id}", ".call")[0]
            )

    shown = " ".join(fleet.cli("runs", "show", teller.run_id).stdout.split())
    assert f"Elapsed {before[1][0]}" in shown
    assert "Cut short: Once upon a time" in shown
    assert "so it may have acted" in " ".join(fleet.cli("runs", "show", payer.run_id).stdout.split())
    shown = json.loads(fleet.cli("runs", "show", payer.run_id, "--json").stdout)
    assert [each["state"] for each in shown["unfinished"]] == ["interrupted"]
    assert payer.status() is RunStatus.cancelled
