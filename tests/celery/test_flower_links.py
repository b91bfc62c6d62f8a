"""The links on a task's page, in Chromium: in our Flower, and behind a prefix in that of a user's app."""

import re

import pytest
from celery import chain
from playwright.sync_api import expect

from agent_workers import Client
from tests.celery.support import PATIENCE, ask, producer_on
from tests.celery.watched import watched
from tests.support.waiting import wait_until
from tests.ui.support import WIDTHS, chromium

expect.set_options(timeout=PATIENCE * 1000)

ODD_ID = 'Order "7" (a/b) \\ 100% &x=#'


@pytest.fixture(scope="module", params=[("agent_workers", ""), ("shop", "/ops/flower")], ids=["ours", "prefixed"])
def fleet(request, tmp_path_factory, postgres):
    """It has runs whose ids are alike, and enough tasks for several pages."""
    with watched(postgres, tmp_path_factory.mktemp("fleet"), *request.param) as fleet:
        fleet.serve("one", "agents", "threads")
        for run_id in ("7", "70", *map(str, range(100, 104))):
            fleet.client.submit("boss", "Hi", run_id=run_id)
        with producer_on(fleet.redis_url) as app:
            first, second = ask(app, "plain", message="Hi").set(task_id="first"), ask(app, "plain").set(task_id=ODD_ID)
            chain(first, second).delay()
        wait_until(lambda: count_ended(fleet) == 30, PATIENCE)
        with Client(database_url=fleet.database_url, redis_url=fleet.redis_url, tenant="acme") as acme:
            acme.submit("plain", "Hi", run_id="7")  # last, since steps have no parents while tenants take turns
        wait_until(lambda: count_ended(fleet) == 31, PATIENCE)
        yield fleet


def count_ended(fleet):
    return sum(task["state"] in ("SUCCESS", "FAILURE") for task in fleet.tasks())


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture(params=WIDTHS)
def page(request, browser):
    faults = []
    with browser.new_page(viewport={"width": WIDTHS[request.param], "height": 800}) as page:
        page.on("pageerror", faults.append)
        yield page
    assert faults == []


def follow(page, row):
    page.locator(f".detail-row:has(dt:text-is('{row}')) a").click()


def expect_listed(page, tasks):
    expect(page.locator("#tasks-table_info")).to_contain_text(f"Showing 1 to {len(tasks)} of {len(tasks)} tasks")
    listed = page.locator("#tasks-table tbody tr").evaluate_all("rows => rows.map(row => row.id)")
    assert sorted(listed) == sorted(task["uuid"] for task in tasks)


def test_a_members_task_leads_to_its_run_its_parent_and_its_child(fleet, page):
    run = [task for task in fleet.tasks() if task["root_id"] == "7" and task["name"].startswith("boss.")]
    leader, member, report, _ = run
    page.goto(f"{fleet.url}/task/{member['uuid']}")
    follow(page, "Root id")
    expect_listed(page, run)

    page.get_by_role("searchbox").fill("boss")  # the browser stores this search, and the page that is turned to
    expect(page.locator("#tasks-table_info")).to_contain_text("of 24 tasks")
    page.locator("#tasks-table_next").click()
    expect(page.locator("#tasks-table_info")).to_contain_text("Showing 16 to 24")
    page.goto(f"{fleet.url}/task/{member['uuid']}")
    follow(page, "Children")
    expect(page.locator(".task-uuid-value code")).to_have_text(report["uuid"])
    follow(page, "Parent id")
    follow(page, "Parent id")
    expect(page.locator(".task-uuid-value code")).to_have_text(leader["uuid"])
    follow(page, "Root id")
    expect_listed(page, run)

    page.goto(f"{fleet.url}/task/70")
    expect_listed(page, [task for task in fleet.tasks() if task["root_id"] == "70"])


def test_a_run_that_a_chain_submitted_is_listed_with_its_own_submit(fleet, page):
    run = [task for task in fleet.tasks() if task["root_id"] == ODD_ID]
    assert [task["name"] for task in run] == ["plain.submit", "plain.model", "plain.reply"]
    page.goto(f"{fleet.url}/task/{run[1]['uuid']}")
    follow(page, "Root id")
    expect_listed(page, run)

    page.go_back()
    follow(page, "Parent id")
    expect(page.locator(".task-name-value")).to_have_text("plain.submit")
    follow(page, "Root id")
    expect_listed(page, run)

    page.go_back()
    follow(page, "Worker")
    expect(page).to_have_title(re.compile("celery@one"))


def test_an_unknown_task_is_not_found(fleet):
    assert fleet.flower.get("/task/unknown").status_code == 404
