"""Workflows, waits, questions and messages on the pages."""

import re

from agent_core import RunStatus
from tests.support.waiting import wait_until
from tests.ui.agents import MARKUP
from tests.ui.support import wait_for_words, words


def test_a_workflow_is_tried_waits_asks_and_gives_json(client, http):
    assert "purchase (workflow)" in words(http.get("/ui/try"))
    http.post("/ui/try", data={"agent": "purchase", "message": "[1, 2]"}).raise_for_status()
    [run] = client.list()
    wait_until(run.waiting_for)
    client.submit("echo", "Not waiting").result(60)

    page, listed = http.get(f"/ui/runs/{run.run_id}"), http.get("/ui?waiting=on")
    for each in (page, listed):
        assert f"Waiting for the signal “reply:{MARKUP}”, until 20" in words(each)
        assert MARKUP not in each.text
    assert "step email" in words(page)
    assert 'id="send"' not in page.text
    assert "Not waiting" not in listed.text

    client.signal(f"reply:{MARKUP}", 10)
    assert run.result(60).is_paused
    inbox = http.get("/ui/inbox")
    assert re.search(rf"A question Buy {re.escape(MARKUP)}\? .* It expires at .* UTC \(in [\w ]+\)", words(inbox))
    assert "<textarea" not in inbox.text
    [name] = re.findall(r'name="(\w+)\.decision" value="approve"', inbox.text)
    http.post("/ui/answer", data={"run": run.run_id, name: "", f"{name}.decision": "approve"}).raise_for_status()
    run.result(60)
    said = words(http.get(f"/ui/runs/{run.run_id}"))
    assert said.endswith('Conversation User [1, 2] purchase { "total": 30, "bought": true }')


def test_the_waits_of_a_child_and_its_member_show_at_the_top(client, http):
    run = client.submit("parent", "Go")
    wait_until(run.waiting_for)
    said = wait_for_words(http, run, "Waiting for the member, which is waiting too.")
    assert "Waiting for child runs of “sleepy”" in said
    assert "Sleep Waiting for a sleep to end at" in said
    assert re.search("child sleepy waiting .* rest napper waiting .* Sleep waiting", said)


def test_a_message_is_sent_into_a_run_until_it_ends(client, http, tenant):
    run = client.submit("holder", "Go")
    wait_for_words(http, run, "Halfway there")
    form = {"run": run.run_id, "message": "Hurry"}
    assert "User (not read yet) Hurry" in words(http.post("/ui/send", data=form))
    tenant.release()

    assert (run.result(60).content, run.status()) == ("Heard: Hurry", RunStatus.completed)
    assert 'id="send"' not in http.get(f"/ui/runs/{run.run_id}").text
    late = http.post("/ui/send", data=form)
    assert (late.status_code, run.run_id in words(late)) == (409, True)
