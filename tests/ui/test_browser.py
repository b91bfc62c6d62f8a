"""The pages in Chromium."""

import sqlalchemy as sa
from playwright.sync_api import expect
from starlette.responses import HTMLResponse

from agent_core import RunStatus
from agent_workers.ledger import reads
from agent_workers.ledger.database import Ledger
from agent_workers.ledger.tables import journal
from tests.ui.agents import MARKUP, released
from tests.ui.support import button, serving


def test_a_link_leads_through_signing_in_to_its_run_and_scripts_cannot_read_the_cookie(page, client, tenant):
    run = client.submit("echo", "Hi", run_id="order/7?")
    page.context.clear_cookies()
    page.goto("/ui/runs/order%2F7%3F")
    page.get_by_label("API key").fill(tenant.key)
    page.keyboard.press("Enter")

    expect(page.locator("#conversation")).to_contain_text(run.result().content)
    assert page.evaluate("document.cookie + localStorage.length + sessionStorage.length") == "00"
    button(page, "Sign out").click()
    expect(page.get_by_label("API key")).to_be_visible()


def test_an_agent_is_tried_and_its_run_is_followed_live(page, tenant):
    page.goto("/ui/try")
    page.get_by_label("Agent").select_option("holder")
    page.get_by_label("Message").fill("Hold on")
    button(page, "Start the run").click()

    expect(page.locator(".kind-tool.is-running")).to_contain_text("Halfway there")
    page.locator("#steps").focus()
    tenant.release()
    expect(page.locator("#status")).to_have_text("Completed")
    expect(page.locator("#conversation")).to_contain_text("Heard: let go")
    expect(page.locator("#steps")).to_be_focused()
    expect(page).to_have_title("Completed: holder · agent-workers")


def test_a_reply_and_its_collapsed_reasoning_show_while_they_are_being_written(page, client, tenant):
    run = client.submit("teller", tenant.name, stream=True)
    page.goto(f"/ui/runs/{run.run_id}")
    expect(page.locator("#draft")).to_contain_text("Once upon a time")
    expect(page.get_by_text(MARKUP)).to_be_hidden()
    page.get_by_text("The model's reasoning so far").click()
    expect(page.get_by_text(MARKUP)).to_be_visible()
    released[tenant.name].set()
    expect(page.locator("#status")).to_have_text("Completed")
    expect(page.get_by_text("Once upon a time")).to_have_count(1)
    expect(page.locator("details.aside .text")).to_have_text([MARKUP])


def test_a_call_is_rejected_with_the_keyboard_and_enter_in_the_note_approves_nothing(page, client):
    run = client.submit("refunder", "Refund")
    page.goto(f"/ui/runs/{run.run_id}")
    page.get_by_label("Note").focus()
    page.keyboard.type("No\nreceipt")
    for key in ("Tab", "Tab", "Enter"):
        page.keyboard.press(key)
    expect(page.locator("#status")).to_have_text("Completed")
    assert run.result().content == "Heard: The user declined this call. No\nreceipt"


def test_cancelling_asks_first(page, client):
    run = client.submit("holder", "Hold on")
    page.goto(f"/ui/runs/{run.run_id}")
    button(page, "Cancel the run").click()  # with no listener, the question is dismissed
    assert run.status() is not RunStatus.cancelled
    page.on("dialog", lambda dialog: dialog.accept())
    button(page, "Cancel the run").click()
    expect(page.locator("#status")).to_have_text("Cancelled")
    assert run.status() is RunStatus.cancelled


def test_a_failed_run_shows_its_error_and_is_retried(page, client):
    page.goto(f"/ui/runs/{client.submit('failer', 'Again').run_id}")
    expect(page.locator("#outcome")).to_contain_text("The model is overloaded")
    button(page, "Retry").click()
    expect(page.locator("#conversation")).to_contain_text("Heard: Again")
    expect(page.locator("#outcome")).to_be_empty()


def test_markup_from_users_models_and_tools_stays_text(page, client):
    run = client.submit("marker", MARKUP, session_id=MARKUP, user_id=MARKUP, tags=[MARKUP])
    run.result()
    for path in ("/ui", "/ui/inbox", f"/ui/runs/{run.run_id}"):
        page.goto(path)
        expect(page.locator("main")).to_contain_text(MARKUP)
        expect(page.locator("main img, #injected")).to_have_count(0)
    expect(page.get_by_label("city")).to_have_value(MARKUP)


def test_a_page_on_another_port_cannot_cancel_a_run(page, client, site):
    run = client.submit("refunder", "Refund")
    run.result()
    form = f'<form method=post action="{site.url}/ui/cancel"><button name=run value="{run.run_id}">Go</button></form>'

    async def other_site(scope, receive, send):
        if scope["type"] == "http":
            await HTMLResponse(form)(scope, receive, send)

    with serving(other_site) as url:
        page.goto(url)
        button(page, "Go").click()
        expect(page.locator("#problem")).to_contain_text("another origin")
    assert run.status() is RunStatus.paused


def test_a_page_says_when_it_is_out_of_date_and_catches_up(page, client, tenant):
    page.goto(f"/ui/runs/{client.submit('holder', 'Hold on').run_id}")
    page.context.set_offline(True)
    expect(page.locator("#stale")).to_contain_text("isn't up to date")
    tenant.release()
    page.context.set_offline(False)
    expect(page.locator("#status")).to_have_text("Completed")
    expect(page.locator("#stale")).to_be_empty()


def test_every_page_fits_a_phone_labels_its_fields_and_has_a_dark_scheme(page, client):
    runs = [client.submit(agent, "long" * 100, session_id=agent * 20) for agent in ("asker", "leader")]
    list(client.as_completed(runs))
    page.set_viewport_size({"width": 340, "height": 700})
    overflowing = "[...document.querySelectorAll('html, .card, .scroll')].filter(e => e.scrollWidth > e.clientWidth)"
    unlabelled = (
        "[...document.querySelectorAll('input:not([type=hidden]), select, textarea')].filter(e => !e.labels[0])"
    )
    for path in ("/ui", "/ui/inbox", "/ui/try", *(f"/ui/runs/{run.run_id}" for run in runs)):
        page.goto(path)
        assert page.evaluate(f"[...{overflowing}, ...{unlabelled}].map(e => e.outerHTML.slice(0, 80))") == [], path

    expect(page.locator("body")).to_have_css("background-color", "rgb(245, 246, 249)")
    page.emulate_media(color_scheme="dark")
    expect(page.locator("body")).to_have_css("background-color", "rgb(15, 17, 23)")


def test_a_run_of_a_thousand_steps_shows_its_end_and_pages_to_its_start(page, client, site, tenant):
    run = client.submit("echo", "The very start")
    run.result()
    repeat_the_reply(site, tenant, run, times=999)
    page.goto(f"/ui/runs/{run.run_id}")

    expect(page.locator(".timeline tbody")).to_have_count(200)
    expect(page.locator(".timeline tbody").last).to_be_in_viewport()
    expect(page.locator(".said.user")).to_have_count(0)
    page.locator("#steps-pager").get_by_text("First").click()
    page.locator("#said-pager").get_by_text("First").click()
    expect(page.locator("#steps-pager")).to_contain_text("1\N{EN DASH}200 of 1,00")
    expect(page.locator(".said.user")).to_be_in_viewport()


def repeat_the_reply(site, tenant, run, times):
    """Copies its journal entry, which is much quicker than making that many steps."""
    ledger = Ledger(site.urls["database_url"])
    root = reads.run(ledger, tenant.name, run.run_id).id
    with ledger.connect() as connection:
        reply = connection.execute(sa.select(journal).filter_by(root=root, kind="model")).mappings().one()
        connection.execute(journal.insert(), [{**reply, "entry": 10 + n, "effect": 10 + n} for n in range(times)])
    ledger.close()
