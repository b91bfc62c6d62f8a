"""What the pages show and their forms do, without a browser."""

import html
import re
from urllib.parse import quote

import pytest

from agent_core import Image, RunStatus
from agent_core.support.amounts import money
from agent_workers.ui import formats
from tests.support.windowed import SUMMARY, page_text
from tests.ui.support import wait_for_words, words


def listed(response):
    return re.findall(r'href="/ui/runs/([^"]+)"', response.text)


def follow(http, response, label):
    return http.get(html.unescape(re.search(rf'href="([^"]+)"[^>]*>{label}<', response.text)[1]))


def answers(run, **by_tool):
    """The form for a paused run. For each tool: its fields, without their prefix."""
    form = {"run": run.run_id}
    for tool in run.result().tools:
        if tool.is_paused:
            name = formats.short_hash(tool.tool_call_id)
            form |= {name: ""} | {f"{name}.{field}": value for field, value in by_tool[tool.tool_name].items()}
    return form


def test_the_calls_under_way_are_shown_when_the_state_is_stored_in_parts(client, http):
    run = client.submit("bulky", "Go")
    wait_for_words(http, run, "Halfway there")
    assert http.get(f"/ui/runs/{run.run_id}").text.count('<div id="call-') == 2


def test_an_answer_that_the_token_limit_cut_is_pointed_out(client, http):
    runs = [client.submit(agent, "Go").result() for agent in ("wordy", "echo")]

    assert ["cut short" in http.get(f"/ui/runs/{run.run_id}").text for run in runs] == [True, False]


def test_runs_are_filtered_by_agent_status_and_session(client, http):
    done, other = client.submit("echo", "One", session_id="a & b"), client.submit("echo", "Two")
    paused = client.submit("refunder", "Three")
    list(client.as_completed([done, other, paused]))

    assert listed(http.get("/ui")) == [paused.run_id, other.run_id, done.run_id]
    assert listed(http.get("/ui?agent=echo")) == [other.run_id, done.run_id]
    assert listed(http.get("/ui?status=paused")) == [paused.run_id]
    assert listed(http.get("/ui", params={"session": "a & b", "agent": "", "status": ""})) == [done.run_id]
    assert http.get("/ui", params={"run": f" {done.run_id}"}).url.path == f"/ui/runs/{done.run_id}"
    assert "No run fits" in http.get("/ui?agent=echo&status=PAUSED").text


def test_runs_are_filtered_by_text_time_and_version(client, http):
    wanted, other = (client.submit("echo", text).result().run_id for text in ("100% Cotton", "Wool"))

    assert listed(found := http.get("/ui", params={"text": "0% cot", "since": "", "version": ""})) == [wanted]
    assert 'data-refresh=""' in found.text
    assert listed(http.get("/ui?since=1h")) == [other, wanted]
    assert listed(http.get("/ui?until=1h")) == listed(http.get("/ui?version=2")) == []
    assert "since must be a date" in http.get("/ui?since=lately").text


def test_the_list_and_the_inbox_come_in_pages(client, http, monkeypatch):
    monkeypatch.setattr("agent_workers.ui.run_list._RUNS_PER_PAGE", 2)
    monkeypatch.setattr("agent_workers.ui.inbox._PAUSES_PER_PAGE", 2)
    client.submit("echo", "Filtered out")
    runs = client.submit_many("refunder", ["One", "Two", "Three"])
    one, two, three = (run.result().run_id for run in runs)

    first = http.get("/ui?agent=refunder")
    last = follow(http, first, "Older")
    assert (listed(first), listed(last), "Older" in last.text) == ([three, two], [one], False)
    inbox = http.get("/ui/inbox")
    assert (listed(inbox), listed(follow(http, inbox, "Newer"))) == ([one, two], [three])


@pytest.mark.parametrize(
    ("path", "status", "said"),
    [
        ("/ui?before=gone", 404, "There is no run 'gone'"),
        ("/ui/inbox?after=%00", 404, "There is no run"),
        ("/ui/runs/%00", 404, "There is no run"),
        ("/ui/runs/any?steps=0", 422, "steps: Input should be greater"),
        ("/ui?session=%00&agent=%00", 200, "No run fits"),
    ],
)
def test_a_wrong_address_gets_a_page_that_says_why(http, path, status, said):
    response = http.get(path)
    assert (response.status_code, response.headers["content-type"]) == (status, "text/html; charset=utf-8")
    assert said in words(response)


def test_a_run_with_an_odd_id_has_a_page(client, http):
    run = client.submit("echo", {"order": 7}, run_id="a/b c?d#é%2F", images=[Image(content=b"\x89PNG\r\n\x1a\n")])
    run.result()
    assert listed(http.get("/ui")) == [quote(run.run_id, safe="")]
    assert "Attached: image" in words(http.get(f"/ui/runs/{quote(run.run_id, safe='')}"))


def test_a_runs_files_are_linked_and_come_as_attachments_to_their_tenant_alone(site, client, http):
    run = client.submit("exporter", "Go", run_id="a/b&c")
    [file] = run.result().files
    shown = http.get(f"/ui/runs/{quote(run.run_id, safe='')}")

    sent = follow(http, shown, re.escape(html.escape(file.filename)))

    assert (sent.content, sent.headers["content-disposition"].split(";")[0]) == (file.content, "attachment")
    http.post("/ui/sign-in", data={"key": site.unused.pop()[1]})
    assert http.get(sent.url).status_code == 404


def test_a_cut_run_shows_its_cuts_its_cost_and_all_that_was_said(client, http):
    run = client.submit("reader", "Go")
    cost = run.result().cost
    said = words(http.get(f"/ui/runs/{run.run_id}"))
    assert re.search(r"compact windowed .* Summarised \d+ messages: about [\d,]+ tokens became", said)
    assert all(each in said for each in (SUMMARY, money(cost), page_text(1, 40), page_text(20, 40)))


def test_a_team_is_nested_with_its_workers_attempts_backoffs_and_tokens(client, http):
    run = client.submit("leader", "Go")
    run.result()
    assert "refund needs approval · from deputy" in words(http.get("/ui/inbox"))
    http.post("/ui/answer", data=answers(run, refund={"decision": "approve"}))
    run.result()

    response = http.get(f"/ui/runs/{run.run_id}")
    rows = re.findall(r'class="kind-(model|tool|member) is-(\w+) depth-(\d)"', response.text)
    assert [f"{depth} {kind}{'' if status == 'completed' else ' ' + status}" for kind, status, depth in rows] == [
        *["0 model", "0 member", "1 model", "1 member", "2 model", "2 tool retried", "2 tool"],
        *["0 member", "1 member", "2 tool", "2 model", "1 model", "0 model"],
    ]
    said, usage = words(response), run.usage().values()
    assert "TimeoutError: no answer · backoff of 50 ms" in said
    assert f"flaky attempt 2 {run.steps()[1].worker}" in said
    assert f"{sum(each.input_tokens for each in usage)} in, {sum(each.output_tokens for each in usage)} out" in said

    member = follow(http, response, "clerk")
    assert "Runs leader deputy" in words(member)
    assert "Heard: refunded 7" in words(member)
    assert "Follow up" not in member.text


def test_a_long_text_is_cut_until_all_of_it_is_asked_for(client, http):
    run = client.submit("echo", "word " * 2000 + "the end")
    run.result()
    page = http.get(f"/ui/runs/{run.run_id}")
    assert "the end" not in page.text
    assert "the end" in follow(http, page, "Show all of it").text


def test_structured_content_is_shown_once(client, http):
    assert wait_for_words(http, client.submit("typed", "Where?"), 'Choice { "city": "Braga" }').count("Braga") == 1


def test_the_reasoning_of_a_run_that_was_not_streamed_stands_before_its_reply(client, http):
    shown = wait_for_words(http, client.submit("typed", "Where?"), "Braga")
    assert re.search(r"The model's reasoning\s*Up north typed Choice", shown)


def test_marks_that_reorder_text_are_spelled_out(client, http):
    run = client.submit("echo", "invoice\u202efdp.exe")
    assert "\u202e" not in wait_for_words(http, run, r"Heard: invoice\u202efdp.exe")


def test_a_rejection_reaches_the_model_with_its_note(client, http, tenant):
    run = client.submit("refunder", "Refund")
    http.post("/ui/answer", data=answers(run, refund={"decision": "reject", "note": "Too\r\nlate"}))
    assert run.result().content == "Heard: The user declined this call. Too\nlate"
    assert run.result().tools[0].confirmed_by == f"{tenant.name} on the runs page"


def test_a_stale_form_does_not_answer_the_next_pause(client, http):
    run = client.submit("twice", "Refund both")
    form = answers(run, refund={"decision": "approve"})
    http.post("/ui/answer", data=form).raise_for_status()
    run.result()

    again = http.post("/ui/answer", data=form)
    assert (again.status_code, "That pause is over" in again.text) == (409, True)
    assert [tool.result for tool in run.result().tools] == ["refunded 7", None]


def test_a_mistake_in_a_form_is_named_and_answers_nothing(client, http):
    run = client.submit("asker", "Go")
    good = {
        "refund": {"decision": "approve"},
        "book": {"1": "2", "2": "2030-01-31", "3": '["tea"]'},
        "survey": {"result": "Flooded", "failed": "on"},
    }
    for wrong, said in [
        ({"refund": {}}, "Choose whether to approve or reject refund"),
        ({"book": {"1": "two"}}, "seats must be a whole number"),
        ({"book": {"3": "tea"}}, "extras must be a list in JSON"),
        ({"survey": {}}, "survey: its result is required"),
    ]:
        assert said in words(http.post("/ui/answer", data=answers(run, **good | wrong)))
        assert run.status() is RunStatus.paused

    http.post("/ui/answer", data=answers(run, **good))
    assert [(tool.result, tool.tool_call_error) for tool in run.result().tools] == [
        ("refunded 7", False),
        ("booked 3 less one in Porto on 31 January with 1 extras", False),
        ("Flooded", True),
    ]


def test_the_try_box_starts_a_run_in_the_session_that_it_is_given(client, http):
    http.post("/ui/try", data={"agent": "echo", "message": "Hi", "session": " s1 ", "user": "ann"})
    (run,) = client.list()
    assert (run.session_id, run.user_id, run.result().content) == ("s1", "ann", "Heard: Hi")


@pytest.mark.parametrize(
    ("form", "said"),
    [
        ({"message": " "}, "Write a message"),
        ({"agent": "nobody"}, "No worker has registered agent 'nobody'"),
        ({"session": "s" * 300}, "session_id"),
    ],
)
def test_the_try_box_refuses_what_cannot_run_and_keeps_what_was_typed(client, http, form, said):
    form = {"agent": "echo", "message": "Hi", "session": "s1", "user": "ann"} | form
    page = http.post("/ui/try", data=form)
    kept = ['value="{agent}" selected', "{message}</textarea>", 'value="{session}"', 'value="{user}"']
    assert (said in words(page), client.list()) == (True, [])
    assert all(each.format(**form) in page.text for each in kept)


def test_the_try_box_says_that_its_agent_is_gone_and_picks_no_other(http, monkeypatch):
    page = http.get("/ui/try?agent=retired")
    assert "No worker has registered the agent retired" in words(page)
    assert re.findall(r'value="(\w+)" selected', page.text) == ["retired"]

    assert 'id="gone"' not in http.get("/ui/try?agent=echo").text
    monkeypatch.setattr("agent_workers.ledger.fleet.alive", lambda ledger: [])
    assert "No live worker has the agent echo" in words(http.get("/ui/try?agent=echo"))


def test_the_list_and_the_inbox_show_the_users_words_in_any_form(client, http, tenant):
    picture = {"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}}
    parts = [picture, {"type": "text", "text": "My kettle"}]
    runs = client.submit_many("refunder", [parts, {"role": "user", "content": parts}])
    runs.append(client.submit("refunder", messages=[{"role": "user", "content": parts}]))
    list(client.as_completed(runs))
    chat = {"model": "refunder", "messages": [{"role": "user", "content": each} for each in ("My kettle", [picture])]}
    http.post("/v1/chat/completions", json=chat, headers={"Authorization": f"Bearer {tenant.key}"}).raise_for_status()

    for path in ("/ui", "/ui?text=kettle", "/ui/inbox"):
        assert http.get(path).text.count(">My kettle</a>") == 4, path


def test_a_providers_status_stands_beside_its_message_and_in_the_timeline(client, http):
    [run] = client.as_completed([client.submit("failer", "Go")])
    assert http.get(f"/ui/runs/{run.run_id}").text.count("HTTP 400: The model is overloaded") == 2


def test_the_try_box_keeps_to_the_limit_of_pending_runs(site, client, http, monkeypatch):
    monkeypatch.setattr(site.settings, "max_pending_runs", 1)
    client.submit_many("holder", ["Goes", "Waits"], session_id="s")
    assert http.post("/ui/try", data={"agent": "echo", "message": "Hi"}).status_code == 429


@pytest.mark.parametrize(
    ("seconds", "shown"),
    [(-1, "0 ms"), (0.25, "250 ms"), (0.9999, "1.0 s"), (59.7, "1 min"), (3725, "1 h 2 min"), (90_000, "1 d 1 h")],
)
def test_a_duration_has_at_most_two_units(seconds, shown):
    assert formats.duration(seconds) == shown
