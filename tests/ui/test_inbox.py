"""Answering pauses in Chromium, while others answer too."""

import re
from contextlib import closing
from datetime import date, datetime
from typing import Annotated, Literal

import pytest
from playwright.sync_api import expect
from pydantic import AfterValidator

from agent_core import RunStatus, tool
from agent_core.testing import call
from agent_workers.ledger import timers
from agent_workers.ledger.database import Ledger
from tests.support.waiting import wait_until
from tests.ui.agents import AGENTS, MARKUP, agent, hand_to
from tests.ui.support import button, words


def look_up(order_id: int) -> str:
    return f"Order {order_id} came broken. {MARKUP}"


@tool(requires_confirmation=True)
def refund(order_id: int, amount: float = 500.0) -> str:
    return f"Paid {amount} for {order_id}"


def refunds_the_order(request):
    return ["It came broken, so it is owed.", call("refund", order_id=int(request.messages[0].text))]


def known(code):
    if code == "none":
        raise ValueError("there is no such voucher")
    return code


@tool(user_input_fields=["seats", "size", "rows", "name", "day", "window", "meal", "voucher"])
def reserve(
    leaves: datetime,
    seats: int | None,
    size: Literal["S", "M"],
    rows: list[int],
    name: str,
    day: date,
    window: bool = True,
    meal: str = "soup",
    voucher: Annotated[str, AfterValidator(known)] | None = None,
    insured: bool | None = None,
) -> str:
    return f"{leaves:%H:%M%z} {seats} {size} {rows} {name} {day} {window} {meal} {voucher} {insured}"


@pytest.fixture(scope="module")
def agents():
    payer = agent("payer", call("look_up", order_id=1), refunds_the_order, tools=[look_up, refund])
    teller = agent(
        "cashier", call("look_up", order_id=9), ["Owed.", call("refund", order_id=9)], tools=[look_up, refund]
    )
    return [
        *AGENTS,
        payer,
        agent("hasty", call("refund", order_id=1), tools=[tool(refund, expires_after=3600)]),
        agent("boss", hand_to("cashier"), team=[teller]),
        agent("pair", [call("refund", order_id=1), call("refund", order_id=2)], tools=[refund]),
        agent("reserver", call("reserve", leaves="2030-01-31T09:00:00+01:00"), tools=[reserve]),
    ]


def paused(client, agent, *messages):
    runs = [client.submit(agent, message) for message in messages]
    assert all(run.result().is_paused for run in runs)
    return runs


def approve(run, index=0):
    asked = run.result().tools_requiring_confirmation[index]
    asked.confirmed, asked.confirmed_by = True, "billing"
    run.resume([asked])
    return run.result()


def card(page, message):
    return page.get_by_role("article").filter(has=page.get_by_role("heading", name=message, exact=True))


def places(page):
    """Where each control of the cards is in the window."""
    return page.locator("article :is(button:visible, textarea, a)").evaluate_all(
        "all => all.map(each => each.getBoundingClientRect()).map(({ x, y }) => [x, y])"
    )


def click_in_place(page):
    page.mouse.down()
    page.mouse.up()


def refresh(page):
    """Makes the page refresh now, and waits until it has."""
    page.evaluate("document.body.dataset.stamp = 'old'; document.dispatchEvent(new Event('visibilitychange'))")
    expect(page.locator("body")).not_to_have_attribute("data-stamp", "old")


def without_refreshes(page):
    """Until the page posts a form, it learns nothing of other people's answers."""
    posted = []
    page.on("request", lambda request: request.method == "POST" and posted.append(request))
    page.route("**/ui/inbox", lambda route: route.continue_() if posted else route.abort())


def test_no_update_moves_a_control_and_an_answered_card_says_who_answered_and_how(sized_page, client):
    page = sized_page
    first, second, third, gone = paused(client, "payer", "101", "102", "103", "104")
    page.goto("/ui/inbox")
    button(card(page, "102"), "Approve").hover()
    before = places(page)

    approve(first)
    gone.cancel()
    paused(client, "payer", "105")
    refresh(page)
    expect(card(page, "101").get_by_role("status")).to_contain_text("Approved by billing at 20")
    expect(button(card(page, "101"), "Approve")).to_be_disabled()
    expect(card(page, "104").get_by_role("status")).to_have_text("The run was cancelled.")
    expect(card(page, "105")).to_be_visible()
    assert places(page)[: len(before)] == before

    click_in_place(page)
    expect(card(page, "102").get_by_role("status")).to_contain_text(re.compile(r"Approved by \w+ on the runs page"))
    assert places(page)[: len(before)] == before
    assert (second.result().tools[-1].result, third.status()) == ("Paid 500.0 for 102", RunStatus.paused)

    page.get_by_text("Clear answered cards").click()
    expect(page.get_by_role("heading", level=2)).to_have_text(["103", "105"])


@pytest.mark.parametrize("path", ["/ui/inbox", "/ui/runs/{}"])
def test_a_runs_next_pause_gets_a_card_of_its_own_and_not_the_place_of_the_last(sized_page, client, path):
    page, [run] = sized_page, paused(client, "twice", "Refund both")
    page.goto(path.format(run.run_id))
    button(page, "Approve").hover()

    approve(run)
    refresh(page)
    expect(button(page, "Approve")).to_have_count(2)
    click_in_place(page)
    button(page, "Reject").last.click()
    expect(page.get_by_role("article").get_by_role("status")).to_contain_text(["Approved by billing", "Rejected by"])
    assert [each.confirmed for each in run.result().tools] == [True, False]


def test_a_control_that_takes_anothers_place_ignores_the_click_that_was_meant_for_that(page, client):
    [run] = paused(client, "refunder", "Refund")
    page.goto(f"/ui/runs/{run.run_id}")
    button(page, "Cancel the run").hover()

    approve(run)
    refresh(page)
    click_in_place(page)  # "Follow up" has moved here
    expect(page.locator("#stray")).to_contain_text("changed under your pointer")
    click_in_place(page)
    expect(page).to_have_url(re.compile("/ui/try"))


def test_a_new_run_waits_until_the_pointer_has_left_the_list(page, client):
    [first] = paused(client, "refunder", "First")
    page.goto("/ui")
    page.get_by_role("link", name="First").hover()

    paused(client, "refunder", "Second")
    approve(first)
    refresh(page)
    expect(page.locator("#runs .badge")).to_have_text(["Completed"])
    page.mouse.move(0, 0)
    expect(page.locator("#runs .message")).to_have_text(["Second", "First"])


def test_a_double_click_answers_once(page, client):
    first, second = paused(client, "refunder", "One", "Two")
    page.goto("/ui/inbox")
    button(card(page, "One"), "Approve").dblclick()

    expect(card(page, "One").get_by_role("status")).to_contain_text("Approved by")
    expect(page.get_by_text("wasn't taken")).to_have_count(0)
    assert (first.result().tools[0].confirmed, second.status()) == (True, RunStatus.paused)


def test_whoever_answers_second_is_told_until_they_dismiss_it(sized_page, client):
    page, [run] = sized_page, paused(client, "payer", "101")
    page.goto("/ui/inbox")
    without_refreshes(page)
    page.get_by_label("Note").fill("Not owed")
    approve(run)
    button(page, "Reject").click()

    expect(page.get_by_role("alert")).to_contain_text(re.compile("wasn't taken.*Approved by billing", re.DOTALL))
    refresh(page)
    refresh(page)
    expect(page.get_by_role("alert")).to_be_in_viewport()
    expect(page.get_by_label("Note")).to_have_value("Not owed")
    button(page, "Dismiss").click()
    expect(page.get_by_text("wasn't taken")).to_have_count(0)


def test_a_form_that_has_lost_its_purpose_keeps_its_text_and_its_error(page, client):
    [run] = paused(client, "refunder", "Refund")
    page.goto(f"/ui/runs/{run.run_id}")
    page.get_by_label("Send a message").fill("Wait")
    approve(run)
    expect(page.locator("#status")).to_have_text("Completed")

    button(page, "Send").click()
    expect(page.locator("#send").get_by_role("alert")).to_contain_text("COMPLETED")
    refresh(page)
    expect(page.get_by_label("Send a message")).to_have_value("Wait")
    expect(page.locator("#send").get_by_role("alert")).to_be_visible()


@pytest.mark.parametrize("page_updates_first", [False, True])
def test_a_call_that_was_answered_through_the_api_is_pointed_out_and_typing_is_kept(
    sized_page, client, page_updates_first
):
    page, [run] = sized_page, paused(client, "pair", "Both")
    page.goto("/ui/inbox")
    if not page_updates_first:
        without_refreshes(page)
    for index, note in enumerate(["Fraud", "Too late"]):
        page.get_by_label("Reject", exact=True).nth(index).check()
        page.get_by_label("Note").nth(index).fill(note)
    approve(run)

    if not page_updates_first:
        button(page, "Continue the run").click()
        expect(page.get_by_role("alert")).to_contain_text(re.compile("weren't taken.*Approved by billing", re.DOTALL))
        assert run.result().tools[1].is_paused
    expect(page.get_by_role("article").get_by_role("status")).to_contain_text(["Approved by billing", "Waiting"])
    assert [box.input_value() for box in page.get_by_label("Note").all()] == ["Fraud", "Too late"]

    button(page, "Continue the run").click()
    expect(page.get_by_role("article").get_by_role("status").last).to_contain_text(re.compile("Rejected by.*Too late"))
    assert [each.result for each in run.result().tools] == ["Paid 500.0 for 1", "The user declined this call. Too late"]


def test_a_card_shows_all_that_the_tool_will_get_with_the_models_reason_and_the_results_before(sized_page, client):
    page = sized_page
    paused(client, "payer", "101"), paused(client, "boss", "By a member")
    page.goto("/ui/inbox")

    expect(card(page, "101").locator(".arguments dd")).to_have_text(["101", "500.0 (default)"])
    expect(card(page, "101")).to_contain_text("It came broken, so it is owed.")
    expect(card(page, "101")).to_contain_text(f"look_up(order_id=1) gave: Order 1 came broken. {MARKUP}")
    expect(card(page, "By a member")).to_contain_text(
        re.compile(r"Order 9 came.*Owed\..*from cashier.*500\.0", re.DOTALL)
    )


def test_fields_come_from_the_schema_and_every_wrong_one_is_named_and_kept(sized_page, client):
    page, [run] = sized_page, paused(client, "reserver", "Reserve")
    page.goto("/ui/inbox")

    def field(name):
        return page.get_by_label(re.compile(rf"^\s*{name}\b"))

    expect(field("size").locator("option")).to_have_text(["", "S", "M"])
    expect(field("window")).to_be_checked()
    expect(field("meal")).to_have_value("soup")
    required = page.locator("label:has([required]) > span")
    expect(required).to_have_text(
        [re.compile(rf"^{name} .*required") for name in ("leaves", "size", "rows", "name", "day")]
    )

    field("seats").fill("two")
    field("size").evaluate("select => select.add(new Option('XL', 'XL', false, true))")
    field("rows").fill("1, 2")
    field("day").press("0")
    field("window").uncheck()
    button(page, "Continue the run").click()
    expect(page.get_by_role("alert")).to_have_text(
        "reserve: seats must be a whole number. reserve: size must be one of S, M. "
        "reserve: rows must be a list in JSON, each item a whole number. reserve: name is required. "
        "reserve: day must be a date, such as 2030-01-31."
    )
    refresh(page)
    assert [field(name).input_value() for name in ("seats", "size", "rows")] == ["two", "XL", "1, 2"]
    assert run.status() is RunStatus.paused

    for name, text in {"seats": "", "rows": "[1, 2]", "name": "007", "day": "2030-01-31", "voucher": "none"}.items():
        field(name).fill(text)
    field("size").select_option("M")
    field("insured").select_option("No")
    button(page, "Continue the run").click()
    expect(page.get_by_role("article").get_by_role("status")).to_contain_text("there is no such voucher")
    field("voucher").fill("")
    button(page, "Continue the run").click()
    expect(page.get_by_role("article").get_by_role("status")).to_contain_text("Filled in by")
    assert run.result().tools[0].result == "09:00+0100 None M [1, 2] 007 2030-01-31 False soup None False"


def test_three_kinds_of_call_are_answered_on_one_card_while_the_caret_stays(page, client, tenant):
    [run] = paused(client, "asker", "Go")
    page.goto("/ui/inbox")
    page.get_by_label("Approve").check()
    for name, text in {"seats": "2", "day": "2030-01-31", "extras": "[]", "Result": "All "}.items():
        page.get_by_label(name).fill(text)
    paused(client, "refunder", "A newcomer")
    refresh(page)
    page.keyboard.type("dry")
    button(page, "Continue the run").click()

    expect(card(page, "Go").get_by_role("status")).to_contain_text(
        ["Approved by", "Filled in by", "result was given by"]
    )
    tools = run.result().tools
    assert [each.result for each in tools] == [
        "refunded 7",
        "booked 3 less one in Porto on 31 January with 0 extras",
        "All dry",
    ]
    assert {each.confirmed_by for each in tools} == {f"{tenant.name} on the runs page"}


def test_a_members_rejection_shows_on_each_of_its_leaders_pages(client, http):
    [run] = paused(client, "leader", "Go")
    [asked] = run.result().tools_requiring_confirmation
    asked.confirmed, asked.confirmed_by, asked.confirmation_note = False, "billing", "No receipt"
    run.resume([asked])
    run.result()

    deputy = next(step.child_run_id for step in run.steps() if step.child_run_id)
    for run_id in (run.run_id, deputy):
        said = words(http.get(f"/ui/runs/{run_id}"))
        assert "Rejected clerk's call refund(order=7), by billing. The user declined this call. No receipt" in said


def standing(http, key):
    return words(http.get("/ui/inbox", headers={"X-Cards": key}))


def key_of(http):
    return re.search(r'data-card="([^"]+)"', http.get("/ui/inbox").text)[1]


def test_a_card_says_that_a_message_declined_its_call_or_that_its_run_is_deleted(client, http):
    [run] = paused(client, "refunder", "Refund")
    key = key_of(http)
    run.send("Never mind")
    assert "Declined by a new message" in standing(http, key)
    client.delete_session(run.result().session_id)
    assert "The run has been deleted." in standing(http, key)


def test_a_card_says_that_its_call_has_expired(client, http, site):
    [run] = paused(client, "hasty", "Refund")
    key = key_of(http)
    with closing(Ledger(site.urls["database_url"])) as ledger:
        timers.bring_forward(ledger, 3600)
    wait_until(lambda: run.status() is RunStatus.completed)
    assert "Declined, since nobody had answered, at" in standing(http, key)


def test_another_tenants_card_tells_nothing(client, http, site):
    [run] = paused(client, "refunder", "Refund")
    key = key_of(http)
    approve(run)
    http.post("/ui/sign-in", data={"key": site.unused.pop()[1]}).raise_for_status()

    assert "billing" not in standing(http, f"{key} 1-zz {'9' * 30}-{'0' * 16}")


def test_without_scripts_an_answer_is_confirmed_on_its_runs_page(client, http, tenant):
    [run] = paused(client, "refunder", "Refund")
    name = key_of(http).partition("-")[2]

    page = http.post("/ui/answer", data={"run": run.run_id, name: "", f"{name}.decision": "reject"})
    assert f"Rejected by {tenant.name} on the runs page at" in words(page)


def test_without_scripts_a_refused_form_comes_back_with_its_values(page, client, site):
    [run] = paused(client, "asker", "Go")
    with page.context.browser.new_context(base_url=site.url, java_script_enabled=False) as context:
        context.add_cookies(page.context.cookies())
        plain = context.new_page()
        plain.goto("/ui/inbox")
        plain.get_by_label("Reject", exact=True).check()
        plain.get_by_label("The call failed").check()
        for name, text in {
            "Note": "Fraud",
            "seats": "two",
            "day": "2030-01-31",
            "extras": "[]",
            "Result": "Wet",
        }.items():
            plain.get_by_label(name).fill(text)
        button(plain, "Continue the run").click()

        expect(plain.locator("#problem")).to_have_text("book: seats must be a whole number.")
        expect(plain.get_by_label("seats")).to_have_value("two")
        plain.get_by_label("seats").fill("2")
        button(plain, "Continue the run").click()
        expect(plain.locator("#answers")).to_contain_text("Reported as failed by")
    assert [each.result for each in run.result().tools] == [
        "The user declined this call. Fraud",
        "booked 3 less one in Porto on 31 January with 0 extras",
        "Wet",
    ]


def test_a_reject_button_never_answers_a_call_that_has_come_to_ask_for_input(client, http):
    [run] = paused(client, "reserver", "Reserve")
    name = key_of(http).partition("-")[2]

    page = http.post("/ui/answer", data={"run": run.run_id, name: "", f"{name}.decision": "reject"})
    assert "reserve no longer asks for approval" in words(page)


def test_a_card_says_that_it_lacks_the_defaults_of_a_call_that_was_paused_without_its_schema(client, http, monkeypatch):
    monkeypatch.setattr("agent_core.perform.pausing.parameters_of", lambda *_, **__: None)  # as release 0.1.0 does
    paused(client, "payer", "101")
    assert "defaults that the tool adds aren't shown" in words(http.get("/ui/inbox"))
