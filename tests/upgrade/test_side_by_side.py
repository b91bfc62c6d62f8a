"""Both releases at once. The agents `old` and `new`, and the tools `on_old` and `on_new`, stay on their release."""

from dataclasses import dataclass
from datetime import UTC, datetime

import pytest

from agent_workers import Client
from agent_workers.ledger import fleet
from tests.support.waiting import wait_until
from tests.upgrade.deployment import NEW, OLD, Deployment, Raised, RemoteCaller

PICTURE = b"\x89PNG not really".hex()


@dataclass
class Mixed:
    site: Deployment
    callers: dict[str, RemoteCaller]


@pytest.fixture(scope="module")
def mixed(deploy):
    with deploy() as site:
        releases = {"old": OLD, "new": NEW, "old-over-http": OLD, "new-over-http": NEW}
        callers = {name: site.caller(release) for name, release in releases.items()}
        site.worker(OLD)
        site.worker(NEW)
        callers["old-over-http"].use_gateway(site.gateway(NEW))
        callers["new-over-http"].use_gateway(site.gateway(OLD))
        yield Mixed(site, callers)


@pytest.fixture
def site(mixed):
    return mixed.site


@pytest.fixture(params=["old", "new", "old-over-http", "new-over-http"])
def caller(request, mixed):
    """Over HTTP, it talks to the gateway of the other release."""
    return mixed.callers[request.param]


@pytest.fixture
def other(caller, mixed):
    """A caller of the other release. As text it is that release's name, and so the agent that stays on it."""
    return mixed.callers["new" if caller.release is OLD else "old"]


@pytest.fixture
def name(request):
    """An id for the test's run and session."""
    return f"{request.function.__name__}-{request.node.callspec.params['caller']}"


def text_of(events):
    return "".join(event["content"] for event in events if event["event"] == "RunResponseContent")


def test_the_steps_of_one_run_go_to_and_fro(site, caller, other, name):
    caller.submit(name, "count / on_old / on_new / on_old on_new member:on_old member:on_new / count", agent=str(other))
    results = [f"count@{other}:1", *["on_old@old", "on_new@new"] * 3, f"count@{other}:2"]
    assert caller.answer(name) == other.answer(name) == " ".join(results)
    assert len(site.executions(name)) == len(results)


@pytest.mark.parametrize("caller", ["old"], indirect=True)
def test_the_requests_of_a_worker_of_0_1_0_are_on_the_bill(site, caller, name):
    caller.submit(name, "on_new / member:on_old", agent="old", tags=[name])
    caller.answer(name)
    with Client(database_url=site.database_url, redis_url=site.redis.url) as client:
        tokens = sum(used.input_tokens for used in client.get(name).usage().values())

        def billed():
            return [(row.runs, row.input_tokens, row.cost) for row in client.usage(by="tag") if row.key == name]

        wait_until(lambda: billed() == [(1, tokens, None)], 60, "the sweeper to read the journal")


@pytest.mark.parametrize("caller", ["old"], indirect=True)
def test_the_overview_has_a_worker_of_0_1_0_with_its_failures_and_its_backlog(site, caller, name):
    caller.submit(name, "member:flaky", agent="old")
    with Client(database_url=site.database_url, redis_url=site.redis.url) as client:
        wait_until(lambda: [run.run_id for run in client.list(failed_tool="flaky")] == [name])
        meanwhile = datetime.now(UTC)
        caller.cancel(name)

        def unfinished_at(moment):
            return name in [run.run_id for run in client.list(unfinished_at=moment)]

        assert (unfinished_at(meanwhile), unfinished_at(datetime.now(UTC))) == (True, False)
        assert sorted(each.slots is None for each in fleet.heartbeats(client._backend.ledger)) == [False, True]


def test_a_reader_goes_on_after_any_event_that_either_release_gave(caller, other, name):
    caller.submit(name, "on_old / on_new", agent=str(other), stream=True, stream_intermediate_steps=True)
    assert text_of(caller.events(name)) == "on_old@old on_new@new"
    for reader, next_reader in [(caller, caller), (caller, other), (other, caller)]:
        events = reader.events(name)
        for seen, event in enumerate(events[:-1], 1):
            rest = next_reader.events(name, after=event["id"])
            assert text_of(events[:seen] + rest) == "on_old@old on_new@new"
            assert [each["event"] for each in rest] == [each["event"] for each in events[seen:]]


def test_reasoning_reaches_only_todays_readers_and_shifts_no_id(mixed, caller, name):
    caller.submit(name, "on_old", agent="new", stream=True, session_id=name)
    events, today = caller.events(name), mixed.callers["new"]
    assert text_of(events) == caller.answer(name) == "on_old@old"
    assert any(event["event"] == "ReasoningContent" for event in events) == (caller is today)
    assert [run["status"] for run in caller.session(name)["runs"]] == ["COMPLETED"]
    for seen, event in enumerate(events, 1):
        assert text_of(events[:seen] + today.events(name, after=event["id"])) == "on_old@old"


def test_a_pause_is_answered(caller, other, name):
    caller.submit(name, "confirm fill external member:confirm", agent=str(other))
    paused = caller.events(name)[-1]
    assert paused["event"] == "RunPaused"
    caller.resume(name)
    answer = f"confirm@{other} fill@{other}:home done-outside confirm@{other}"
    assert text_of(caller.events(name, after=paused["id"])) == caller.answer(name) == answer


def test_a_stand_in_continues_a_pause(caller, other, name):
    assert caller.approve_through_stand_in(str(other), f"[{name} confirm]") == "COMPLETED"


def test_a_run_is_cancelled(site, caller, other, name):
    other.submit(name, "member:hold", agent=str(other), session_id=name)
    site.wait_for_execution(name, f"hold@{other}")
    caller.cancel(name)
    assert caller.events(name)[-1]["event"] == "RunCancelled"
    caller.submit(f"{name}-next", "work", agent=str(other), session_id=name)
    assert caller.answer(f"{name}-next") == f"work@{other}"
    assert [run["status"] for run in caller.session(name)["runs"]] == ["CANCELLED", "COMPLETED"]


def test_a_failed_run_is_retried(site, caller, other, name):
    caller.submit(name, "on_old on_new / break", agent=str(other))
    with pytest.raises(Raised, match=r"ModelProviderError: .*broken"):
        caller.result(name)
    site.let_go(name)
    caller.retry(name)
    assert caller.answer(name) == f"on_old@old on_new@new work@{other}"
    assert len(site.executions(name)) == 3


def test_a_session_takes_its_runs_in_turn(caller, other, name):
    order = [(caller, other), (other, other), (caller, caller), (other, caller)]
    for number, (submitter, release) in enumerate(order, 1):
        submitter.submit(f"{name}-{number}", "count", agent=str(release), session_id=name)
    for number, (_, release) in enumerate(order, 1):
        assert caller.answer(f"{name}-{number}") == f"count@{release}:{number}"


def test_media_are_read_and_deleted(site, caller, other, name):
    caller.submit(name, "Look", agent=f"chat_{other}", session_id=name, user_id=name, image=PICTURE)
    assert caller.answer(name).endswith(PICTURE)
    other.submit(f"{name}-next", "Again", agent=f"chat_{caller}", session_id=name, user_id=name)
    assert other.answer(f"{name}-next").endswith(PICTURE)
    assert caller.images(name) == other.images(name) == [PICTURE]

    caller.delete_session(name)
    assert caller.session(name) is other.session(name) is None
    with pytest.raises(Raised, match="UnknownRun"):
        other.status(name)
    for table in ("aw_media", "aw_sessions_media"):
        assert site.sql(f"select digest from {table} where session_id = :name", name=name) == []


def test_a_user_is_forgotten(caller, other, name):
    other.submit(name, "I like tea", agent=f"chat_{other}", session_id=name, user_id=name)
    other.answer(name)
    assert caller.remembered(name, name) == ["About tea", ["Likes tea"]]
    caller.forget_user(name)
    assert other.remembered(name, name) == [None, []]
    assert other.listed(user_id=name) == []


@pytest.mark.parametrize("caller", ["old", "new"], indirect=True)
def test_large_runs_go_to_and_fro(caller, other, name):
    caller.submit(name, "hoard / on_old / on_new / " + "on_old on_new " * 10 + "/ weigh", agent=str(other))
    assert caller.answer(name) == f"hoard@{other} " + "on_old@old on_new@new " * 11 + f"weigh@{other}:whole"
