"""Finding runs in the list, and retrying or cancelling many."""

import html
import re

import pytest
import sqlalchemy as sa
from playwright.sync_api import expect

from agent_core import Agent, Price, RunStatus
from agent_core.errors import ModelProviderError
from agent_core.support.amounts import money
from agent_core.testing import ScriptedModel, call
from agent_workers.filters import FILTERS
from agent_workers.ledger import listings
from agent_workers.ledger.database import Ledger
from agent_workers.ledger.tables import runs, uncharged
from tests.ui.agents import AGENTS, agent, hand_to, refund
from tests.ui.support import button, words
from tests.ui.test_pages import follow, listed


def priced(name, *script, **options):
    return Agent(name=name, model=ScriptedModel(*script, "Done.", id=name, price=Price(1000, 1000)), **options)


@pytest.fixture(scope="module")
def agents():
    paid = priced("paid", hand_to("aide"), team=[priced("aide")])
    stumbler = agent("stumbler", ModelProviderError("Not now", 400), call("refund", order=7), tools=[refund])
    return [*AGENTS, paid, stumbler, priced("mixed", hand_to("free"), team=[agent("free")])]


@pytest.fixture
def ledger(site):
    yield (ledger := Ledger(site.settings.database))
    ledger.close()


def settled(client, agent, *messages, **options):
    submitted = [client.submit(agent, message, **options) for message in messages]
    list(client.as_completed(submitted))
    return submitted


def ask_to_cancel(http, page):
    return http.get("/ui/runs-to/cancel", params=re.findall(r'type="hidden" name="(\w+)" value="([^"]*)"', page.text))


def confirm(http, page):
    address, keys = (
        re.search(rf'{name}"([^"]+)"', page.text)[1] for name in ('bulk" method="post" action=', 'keys" value=')
    )
    return http.post(html.unescape(address), data={"keys": keys})


def test_a_run_is_found_by_its_customer_its_day_and_a_phrase(sized_page, client, ledger):
    page = sized_page
    wanted, *others = settled(client, "echo", "Where is my Blue Kettle?", "A red kettle", user_id="ann")
    others += settled(client, "echo", "My blue kettle leaks", user_id="bob")
    with ledger.transaction() as connection:
        moved = runs.update().where(runs.c.run_id.in_([each.run_id for each in (wanted, *others)]))
        connection.execute(moved.values(created_at=runs.c.created_at - 86_400))
    settled(client, "echo", "The blue kettle came", user_id="ann")

    page.goto("/ui")
    for label, text in {"Phrase": "blue kettle ", "User": "ann", "Since": "Yesterday", "Until": "tonight"}.items():
        page.get_by_role("search").get_by_label(re.compile(f"^{label}")).fill(text)
    button(page, "Filter").click()
    expect(page.get_by_role("alert")).to_contain_text("until must be a date")
    expect(page.get_by_label("User")).to_have_value("ann")
    page.get_by_label(re.compile("^Until")).fill("today")
    button(page, "Filter").click()

    expect(page.locator("#runs tr")).to_have_count(1)
    expect(page.locator("#runs tr")).to_be_in_viewport()
    expect(page.locator("#runs").get_by_role("link", name="ann")).to_be_visible()
    page.get_by_label("Remove the filter User").click()
    expect(page.locator("#runs tr")).to_have_count(2)
    page.get_by_role("link", name="Where is my Blue Kettle?").click()
    expect(page).to_have_url(f"/ui/runs/{wanted.run_id}")


@pytest.mark.parametrize("name", FILTERS)
def test_every_filter_has_a_field_is_shown_as_applied_and_reaches_the_next_page(client, http, name):
    [run] = settled(client, "echo", "Hi")
    parameter = FILTERS[name].name.removeprefix("--").replace("-", "_")
    value = {"status": "ERROR", "waiting": "on"}.get(name, "2100-01-01" if "since" in name else "2001-01-01")

    page = http.get("/ui", params={name: value, "before": run.run_id})

    assert f'name="{parameter}"' in page.text
    assert page.text.count("Remove the filter") == 1
    newest = follow(http, page, "Newest")
    assert (dict(newest.url.params), listed(newest)) == ({parameter: value}, [])


@pytest.mark.parametrize(
    ("query", "said", "kept"),
    [
        ("status=lost", "status must be one of", 'value="LOST" selected'),
        ("since=2030-01-31&until=2030-01-31", "until must be later than since", 'value="2030-01-31"'),
        ("waiting=maybe", "waiting must be on or off", 'name="waiting" checked'),
        ("run=gone", "There is no run 'gone'", 'value="gone"'),
    ],
)
def test_a_wrong_filter_is_named_and_all_are_kept(http, query, said, kept):
    page = http.get(f"/ui?tag=vip&{query}")
    assert (page.is_client_error, said in words(page), kept in page.text, 'value="vip"' in page.text) == (True,) * 4


def test_a_cost_includes_members_and_says_what_is_unknown(client, http, ledger, tenant):
    [paid], [mixed], _ = (settled(client, name, name) for name in ("paid", "mixed", "echo"))

    shown = re.findall(r'<td class="figure cost">(?:<span[^>]*>)?([^<]*)', http.get("/ui").text)

    assert len(paid.usage()) == 2
    assert shown == ["unknown", f"at least {money(mixed.usage()['mixed'].cost)}", money(paid.result().cost)]
    with ledger.transaction() as connection:  # as a worker of 0.1.0 notes a run. The sweeper waits for the run's lock
        key = connection.scalar(sa.select(runs.c.id).filter_by(run_id=paid.run_id).with_for_update())
        with ledger.transaction() as other:
            other.execute(uncharged.insert().values(lowest=key, highest=key))
        assert not listings.costs(ledger, tenant.name, [paid.run_id])[paid.run_id].is_whole


def test_a_new_run_waits_to_be_listed_while_the_pointer_is_on_a_row(page, client):
    [aimed_at] = settled(client, "echo", "Aimed at")
    page.goto("/ui")
    page.get_by_role("link", name="Aimed at").hover()

    settled(client, "refunder", "Newer")
    expect(page.get_by_role("link", name="Inbox 1")).to_be_visible()
    page.mouse.down()
    page.mouse.up()

    expect(page).to_have_url(f"/ui/runs/{aimed_at.run_id}")


def test_cancelling_takes_only_the_runs_that_were_shown(sized_page, client):
    page = sized_page
    shown = settled(client, "refunder", "One", "Two", "Three", tags=["sale"])
    spared = settled(client, "refunder", "Untagged", user_id="ann")
    page.goto("/ui?tag=sale")
    page.get_by_role("search").get_by_label("User").fill("ann")
    button(page, "Cancel unfinished…").click()
    expect(page.get_by_text("3 unfinished runs matched")).to_be_visible()
    expect(page.locator("#runs tr")).to_have_count(3)
    spared += settled(client, "refunder", "Later", tags=["sale"])
    shown[0].cancel()

    button(page, "Cancel 3 runs").click()

    expect(page.locator("#result")).to_contain_text("Cancelled 2 of 3 runs. The rest had changed")
    page.reload()
    expect(page.locator("#result")).to_be_visible()
    assert [run.status() for run in (*shown, *spared)] == [RunStatus.cancelled] * 3 + [RunStatus.paused] * 2


def test_retrying_takes_the_failed_runs_once_with_those_that_a_refresh_has_shown(sized_page, client):
    failed = settled(client, "failer", "One", user_id="ann")
    [spared] = settled(client, "failer", "Three")
    sized_page.goto("/ui?user=ann&since=1h")
    button(sized_page, "Retry failed…").hover()
    failed += settled(client, "failer", "Two", user_id="ann")
    expect(sized_page.locator("#runs .badge.error")).to_have_count(2)
    button(sized_page, "Retry failed…").click()
    button(sized_page, "Retry 2 runs").click()

    expect(sized_page.locator("#result")).to_have_text("Retried 2 of 2 runs.")
    list(client.as_completed(failed))
    assert [[step.kind for step in run.steps()].count("retry") for run in (*failed, spared)] == [1, 1, 0]


def test_a_run_that_came_after_the_list_or_matches_only_after_the_question_is_left_alone(client, http):
    [shown], [changing] = settled(client, "refunder", "Shown"), settled(client, "stumbler", "Fails at first")
    page = http.get("/ui?status=paused")
    [later] = settled(client, "refunder", "Later")
    question = ask_to_cancel(http, page)
    assert (listed(question), "Retry failed" in page.text) == ([shown.run_id], False)
    changing.retry()
    changing.result()

    assert "Cancelled 1 of 1 run." in words(confirm(http, question))
    assert later.status() is changing.status() is RunStatus.paused


@pytest.mark.parametrize(
    ("limit", "value", "said"),
    [
        ("agent_workers.ui.bulk_page._MOST_RUNS", 1, "Cancelled 1 of 1 run."),
        ("agent_workers.client.direct.PART_SECONDS", 0, "Cancelled 1 of 2 runs. Time ran out"),
    ],
)
def test_what_one_request_cannot_do_is_offered_next(client, http, monkeypatch, limit, value, said):
    monkeypatch.setattr(limit, value)
    older, _ = settled(client, "refunder", "One", "Two")

    result = confirm(http, ask_to_cancel(http, http.get("/ui?agent=refunder")))

    assert (said in words(result), listed(result)) == (True, [older.run_id])
    assert listed(confirm(http, result)) == []
    assert older.status() is RunStatus.cancelled


def test_a_bulk_action_needs_a_filter_and_keeps_to_its_tenant(site, client, http):
    [run] = settled(client, "refunder", "Mine")
    question = ask_to_cancel(http, http.get("/ui?agent=refunder"))
    assert "runs-to" not in http.get("/ui").text
    assert "would match every run" in words(http.get(question.url.copy_remove_param("agent")))

    http.post("/ui/sign-in", data={"key": site.unused.pop()[1]})

    assert "Cancelled 0 of 1 run." in words(confirm(http, question))
    assert run.status() is RunStatus.paused
