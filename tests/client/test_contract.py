"""What every client does, whether it is sync or async, and talks to the ledger or to the gateway."""

import base64
import io
import multiprocessing
import time
from concurrent.futures import ThreadPoolExecutor
from itertools import takewhile

import pytest
from rich.console import Console

from agent_core import Agent, File, Image, Message, RunEvent
from agent_core.errors import QuotaError, RunTimeout
from agent_workers import (
    BudgetExceeded,
    Client,
    Conflict,
    LimitExceeded,
    RunRequest,
    RunStatus,
    SessionBusy,
    UnknownAgent,
    UnknownRun,
)
from agent_workers.ledger import reads
from tests.client.pairs import two_clients
from tests.support.gateway import CHART, PAGE, STORY, City, gates


def ids(handles):
    return [handle.run_id for handle in handles]


def text_of(events):
    return "".join(event.content for event in events if event.event is RunEvent.run_response_content)


def nested(depth):
    value = []
    for _ in range(depth):
        value = [value]
    return value


@two_clients
def test_a_run_answers_and_any_handle_shows_what_was_asked(client, tenant):
    asked = {"session_id": "s", "user_id": "ann", "metadata": {"ticket": None}, "tags": ["vip"], "priority": "high"}
    run = client.submit("context", {"order": 7}, context={"lang": "nb"}, **asked)

    response = run.result()

    assert response.content == f"{tenant.name} ['nb', 'ours']"
    assert (response.run_id, response.status, run.status()) == (run.run_id, RunStatus.completed, RunStatus.completed)
    for handle in (run, client.get(run.run_id)):
        assert (handle.agent, handle.session_id, handle.user_id) == ("context", "s", "ann")
        assert (handle.message, handle.metadata, handle.tags) == ({"order": 7}, {"ticket": None}, ["vip"])
        assert abs(handle.created_at - time.time()) < 120
    work = [step for step in run.steps() if step.kind in ("model", "tool")]
    assert [step.name for step in work] == ["scripted", "look", "scripted"]
    assert all(step.attempt == 1 and step.worker and step.started_at <= step.finished_at for step in work)
    assert run.usage()["scripted"].requests == 2


def test_events_are_read_live_late_and_from_any_id(client):
    run = client.submit("story", "Go", stream=True)

    live = list(run.events())

    assert (live[0].event, live[-1].event) == (RunEvent.run_started, RunEvent.run_completed)
    assert text_of(live) == text_of(run.events()) == STORY
    for seen in (1, len(live) // 2, len(live)):
        assert text_of([*live[:seen], *run.events(after=live[seen - 1].id)]) == STORY
    with pytest.raises(ValueError, match="not the id of an event"):
        list(run.events(after="yesterday"))


def test_giving_up_on_a_run_leaves_it_going(client):
    run = client.submit("held", "Go")
    before = list(takewhile(lambda event: event.event is not RunEvent.tool_call_started, run.events()))

    with pytest.raises(TimeoutError, match="It goes on"):
        run.result(timeout=0.05)
    assert run.status() is RunStatus.running
    gates[run.run_id].set()

    assert text_of([*before, *run.events(after=before[-1].id)]) == run.result().content == "Before. After."


def test_a_timeout_that_is_no_number_is_refused(client):
    run = client.submit("context", "Go")
    for timeout, error in [(float("nan"), ValueError), ("5", TypeError)]:
        with pytest.raises(error, match="timeout must be seconds"):
            run.result(timeout)
        with pytest.raises(error, match="timeout must be seconds"):
            list(client.as_completed([run], timeout))


def test_a_cancelled_run_says_so_and_an_ended_one_stays_as_it_is(client):
    run, done = client.submit("held", "Go"), client.submit("echo", "Hi")
    done.result()

    run.cancel()
    done.cancel()

    assert run.result().is_cancelled
    assert list(run.events())[-1].event is RunEvent.run_cancelled
    assert done.status() is RunStatus.completed


def test_a_failure_is_raised_by_its_type_and_can_be_retried(client, tenant):
    run = client.submit("flaky", run_id := f"{tenant.name} {time.time()}", run_id=run_id)

    with pytest.raises(QuotaError, match="No credit") as raised:
        run.result()

    assert (raised.value.status_code, run.status()) == (402, RunStatus.error)
    assert list(run.events())[-1].code == "model_quota"
    assert run.retry().result().content == "Mended."
    with pytest.raises(Conflict, match="not ERROR"):
        run.retry()


def test_a_timeout_and_a_budget_end_a_run(client):
    late, costly = client.submit("held", "Go", timeout=0.1), client.submit("context", "a b c", token_budget=1)

    with pytest.raises(RunTimeout):
        late.result()
    with pytest.raises(BudgetExceeded):
        costly.result()


def test_files_and_the_cost_come_with_the_result(client):
    run = client.submit("press", "a.html")

    response = run.result()

    assert response.files == [File(content=PAGE, filename="a.html", mime_type="text/html")]
    assert response.images == [Image(content=CHART, filename="image.png")]
    assert [file.filename for event in run.events() for file in event.files or ()] == ["a.html", "image.png"]
    assert response.cost == run.usage()["scripted"].cost == run.usage()["scripted"].input_tokens > 0
    assert client.submit("echo", "Hi").result().cost is None


@two_clients
def test_a_cost_budget_ends_a_run_and_needs_a_price(client):
    run = client.submit("press", "a.html", cost_budget=0.5)

    with pytest.raises(BudgetExceeded, match=r"\$0\.50"):
        run.result()
    with pytest.raises(ValueError, match=r"scripted.*price=Price\("):
        client.submit("echo", "Hi", cost_budget=1)
    with pytest.raises(ValueError, match="cost_budget"):
        client.submit("press", "a.html", cost_budget=-1)
    assert ids(client.list()) == [run.run_id]


def test_a_pause_is_answered_once(client):
    run = client.submit("refunds", "Refund 7")
    paused = run.result()
    assert list(run.events())[-1].is_paused
    with pytest.raises(ValueError):
        run.resume([])
    paused.tools[0].confirmed = True

    assert run.resume(paused.tools).result().content == "refunded 7"
    with pytest.raises(Conflict):
        run.resume([{"tool_call_id": paused.tools[0].tool_call_id, "confirmed": True}])


@two_clients
def test_a_misspelt_or_too_deep_answer_is_refused_and_the_pause_stays(client):
    run = client.submit("forms", "Go")
    order = run.result().tools[1].to_dict()
    name = order["user_input_schema"][0]["name"]

    for mistake, cause in [
        ({"confirm": True}, "confirm"),
        ({"user_input_schema": [{"name": name, "valeu": 12}]}, "valeu"),
        ({"user_input_schema": [{"name": "amuont", "value": 12}]}, "amuont"),
        ({"user_input_schema": None, "tool_args": {name: 12}}, "user_input_schema"),
        ({"user_input_schema": [{"name": name, "value": nested(70)}]}, "MAX_JSON_DEPTH"),
    ]:
        with pytest.raises((ValueError, LimitExceeded), match=cause):
            run.resume([order | mistake])
    assert run.status() is RunStatus.paused


@two_clients
def test_outside_results_and_a_persons_input_reach_the_model(client):
    run = client.submit("forms", "Go")
    measure, order = run.result().tools
    measure.result = {"metres": 3}
    order.user_input_schema[0].value = "twelve"
    with pytest.raises(ValueError, match="order: count must be a whole number"):
        run.resume([measure, order])
    assert run.status() is RunStatus.paused
    order.user_input_schema[0].value = 12

    content = run.resume([measure, order]).result().content

    assert "{'metres': 3}" in content and "ordered 12" in content


def test_structured_content_is_typed_if_the_agent_was_given(client):
    run = client.submit(Agent(name="city", response_model=City), "Oslo?")

    assert run.result().content == list(run.events())[-1].content == City(name="Oslo", people=700_000)
    assert client.get(run.run_id).result().content == {"name": "Oslo", "people": 700_000}


def test_a_member_has_events_steps_and_a_handle_but_is_not_listed(client):
    run = client.submit("lead", "Go")
    run.result()

    [child_id] = [step.child_run_id for step in run.steps() if step.kind == "member"]
    member = client.get(child_id)

    assert member.result().content == "Helped."
    assert list(member.events())[-1].event is RunEvent.run_completed
    assert {event.run_id for event in run.events() if event.parent_run_id} == {child_id}
    assert run.usage()["scripted"].requests == 3
    assert ids(client.list()) == [run.run_id]


@two_clients
def test_the_same_key_or_run_id_gives_the_same_run(client, tenant):
    for same in ({"idempotency_key": "k"}, {"run_id": "r"}):
        first = client.submit("echo", Message(role="user", content="Hi", created_at=1), **same)

        assert client.submit("echo", Message(role="user", content="Hi", created_at=2), **same).run_id == first.run_id
        assert tenant.client().submit("echo", first.message, **same).run_id == first.run_id
        with pytest.raises(Conflict, match="different request"):
            client.submit("echo", "Bye", **same)
    assert len(client.list()) == 2


@two_clients
def test_a_busy_session_queues_rejects_or_is_interrupted(client):
    first = client.submit("held", "One", session_id="s", user_id="ann")
    second = client.submit("echo", "Two", session_id="s")

    with pytest.raises(SessionBusy):
        client.submit("echo", "No", session_id="s", on_busy="reject")
    with pytest.raises(Conflict, match="another user"):
        client.submit("echo", "Mine", session_id="s", user_id="bob")
    assert second.status() is RunStatus.pending

    assert client.submit("echo", "Three", session_id="s", on_busy="interrupt").result().content.endswith("Three")
    assert first.status() is second.status() is RunStatus.cancelled


def test_many_runs_keep_their_order_and_are_handed_back_as_they_finish(client):
    slow = client.submit("held", "Go")
    runs = client.submit_many("echo", ["a", RunRequest("b", tags=["own"]), "c"], tags=["all"])

    assert [run.tags for run in runs] == [["all"], ["own"], ["all"]]
    finished = client.as_completed([slow, *runs])
    assert {next(finished).run_id for _ in runs} == set(ids(runs))
    with pytest.raises(TimeoutError):
        list(client.as_completed([slow], timeout=0))
    gates[slow.run_id].set()
    assert ids(finished) == [slow.run_id]
    assert [run.result().content for run in runs] == ["a", "b", "c"]
    assert client.submit_many("echo", []) == []


@two_clients
def test_a_batch_with_a_refused_item_starts_nothing(client):
    first = client.submit("echo", "One", idempotency_key="taken")

    with pytest.raises(Conflict):
        client.submit_many("echo", [RunRequest("Two", session_id="s"), RunRequest("Three", idempotency_key="taken")])

    with pytest.raises(LimitExceeded, match=r"items\[1\]"):
        client.submit_many("echo", ["Two", RunRequest("Three", metadata={"deep": nested(64)})])

    assert ids(client.list()) == [first.run_id]


@two_clients
def test_runs_are_listed_newest_first_by_what_they_have(client):
    a = client.submit("echo", "a", user_id="ann", tags=["x & y"])
    b = client.submit("refunds", "b", session_id="s")
    c = client.submit("echo", "c")
    b.result()

    assert ids(client.list(limit=2)) == ids([c, b])
    assert ids(client.list(before=b.run_id)) == ids(client.list(user_id="ann")) == ids([a])
    assert ids(client.list(tag="x & y")) == ids([a])
    assert ids(client.list(agent="echo")) == ids([c, a])
    assert ids(client.list(status="paused")) == ids(client.list(session_id="s")) == ids([b])
    assert client.list(tag="\0") == client.list(user_id="") == []


@two_clients
def test_a_session_keeps_its_history_until_it_is_deleted(client):
    first = client.submit("echo", "One", user_id="ann")
    second = client.submit("echo", "Two", session_id=first.session_id)
    assert second.result().content == "One | One | Two"
    other = client.submit("echo", "Other").result()

    assert [each["run_id"] for each in client.get_session(first.session_id).memory["runs"]] == ids([first, second])
    assert [each.session_id for each in client.list_sessions(limit=1)] == [other.session_id]
    for narrowed in ({"before": other.session_id}, {"user_id": "ann"}):
        assert [each.session_id for each in client.list_sessions(**narrowed)] == [first.session_id]

    client.delete_session(first.session_id)
    client.delete_session(first.session_id)

    assert client.get_session(first.session_id) is None
    assert ids(client.list()) == [other.run_id]
    with pytest.raises(UnknownRun):
        first.result()


@two_clients
def test_a_user_is_remembered_and_then_forgotten(client):
    notes, brief = client.agent("notes"), client.agent("brief")
    notes.run("I like tea", user_id="ann")
    brief.run("Hello", user_id="ann")

    assert [each.memory for each in notes.get_user_memories("ann")] == ["Likes tea"]
    assert brief.get_session_summary(user_id="ann").summary == "Greetings"
    assert notes.get_user_memories("bob") == []

    client.forget_user("ann")

    assert notes.get_user_memories("ann") == client.list_sessions() == client.list() == []
    assert brief.get_session_summary(user_id="ann") is None


@two_clients
def test_media_are_read_by_the_caller_and_come_back_with_the_run(client, tmp_path):
    (path := tmp_path / "dot.png").write_bytes(picture := bytes(range(256)))
    message = Message(role="user", content="And this?", images=[Image(filepath=path)])

    run = client.submit("eyes", message, files=[File(content=b"abc", filename="a.txt")])
    path.unlink()

    assert run.result().content == "[256, 3]"
    assert run.result().messages[-2].images[0].content == client.get(run.run_id).message.images[0].content == picture
    assert base64.b64encode(picture).decode() in client.get_session(run.session_id).to_json()


def test_any_text_is_a_message_and_any_printable_text_is_an_id(client):
    for name in ("..", "a/events?b#c %2F+é"):
        run = client.submit("echo", "nul \0 half \ud800", run_id=name, session_id=name, user_id=name)

        assert run.result().content == "nul \ufffd half \ufffd"
        assert client.get(name).session_id == client.get_session(name).user_id == name
        client.forget_user(name)
    assert client.list() == []


@two_clients
def test_mistakes_are_refused_by_name_and_start_nothing(client, stack):
    mistakes = [
        (TypeError, "sesion_id", {"sesion_id": "s"}),
        (ValueError, "priority", {"priority": "urgent"}),
        (ValueError, "message", {"message": object()}),
        (ValueError, "shop", {"agent": "context", "context": {"shop": "mine"}}),
        (ValueError, "(?i)webhook", {"webhook": f"{stack.gateway.url}/healthz"}),
        (ValueError, "filepath", {"message": {"role": "user", "files": [{"filepath": "notes.txt"}]}}),
        (TypeError, "when", {"metadata": {"when": {1, 2}}}),
        (UnknownAgent, "known: .*echo", {"agent": "ecko"}),
        (LimitExceeded, "MAX_MESSAGE_BYTES", {"message": "x" * 1_000_001}),
        (LimitExceeded, "MAX_JSON_DEPTH", {"messages": [{"role": "user", "content": nested(70)}]}),
        *((LimitExceeded, "MAX_JSON_DEPTH", {"message": nested(depth)}) for depth in (70, 230, 5000)),
        (LimitExceeded, "MAX_JSON_DEPTH", {"context": {"deep": nested(5000)}}),
    ]
    for kind, words, arguments in mistakes:
        with pytest.raises(kind, match=words):
            client.submit(**{"agent": "echo", "message": "Hi"} | arguments)
    with pytest.raises(LimitExceeded):
        client.submit_many("echo", ["fine", nested(70)])
    for run_id in ("nope", "", "\0", "\ud800"):
        with pytest.raises(UnknownRun):
            client.get(run_id)
    assert client.list() == []


def test_a_stand_in_keeps_its_session_streams_and_prints(client):
    echo, screen = client.agent("echo"), io.StringIO()

    assert echo.run("One").content == "One"
    events = list(echo.run("Two", stream=True))
    assert {event.event for event in events} == {RunEvent.run_response_content}
    assert text_of(events) == echo.run_response.content == "One | One | Two"
    assert echo.run("Apart", session_id="other").content == "Apart"

    client.agent("context").print_response("Whose?", console=Console(file=screen))
    assert "Whose?" in screen.getvalue() and "ours" in screen.getvalue()


def test_a_stand_in_continues_a_pause_and_raises_a_failure(client):
    refunds = client.agent("refunds")
    *_, pause = refunds.run("Refund 7", stream=True)
    assert refunds.is_paused
    pause.tools[0].confirmed = True

    events = list(refunds.continue_run(stream=True))

    assert text_of(events) == "refunded 7"
    assert not any(event.is_paused for event in events)
    with pytest.raises(Conflict):
        refunds.continue_run()
    with pytest.raises(QuotaError):
        list(client.agent("flaky").run(refunds.run_id, stream=True))


@two_clients
def test_a_stand_in_never_gives_one_user_anothers_session(client):
    refunds = client.agent("refunds")
    ann, bob, nobody = (refunds.run("Refund 7", user_id=user) for user in ("ann", "bob", None))
    assert len({ann.session_id, bob.session_id, nobody.session_id}) == 3

    refunds.continue_run(ann)

    assert refunds.run("Again", user_id="bob").session_id == bob.session_id
    assert refunds.run("Again").session_id == nobody.session_id


@two_clients
def test_a_stand_in_continues_a_pause_with_other_options(client, stack, tenant):
    refunds = client.agent("refunds")
    refunds.run("Refund 7")
    with pytest.raises(LimitExceeded):
        refunds.continue_run(knowledge_filters={"year": nested(220)})

    list(refunds.continue_run(stream=True, retries=3, knowledge_filters={"year": 2030}))

    ledger = stack.gateway.app.state.backend.ledger
    spec = reads.state(ledger, reads.run(ledger, tenant.name, refunds.run_id)).spec
    assert (spec.stream, spec.retries, spec.knowledge_filters) == (True, 3, {"year": 2030})


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_one_client_serves_many_threads_and_both_sides_of_a_fork(address):
    def ask(words):
        assert client.submit("echo", words).result(60).content == words

    with Client(**address) as client:
        with ThreadPoolExecutor(8) as pool:
            list(pool.map(ask, map(str, range(8))))
        child = multiprocessing.get_context("fork").Process(target=lambda: (ask("child"), client.close()), daemon=True)
        child.start()
        ask("parent")
        child.join(60)

        assert child.exitcode == 0
        ask("afterwards")
