import getpass
import json
import re

import pytest

from agent_core import ModelProviderError, RunStatus
from agent_workers.inspection.waiting import Circumstances
from agent_workers.ledger.fleet import WorkerInfo
from agent_workers.ledger.rows import Step
from tests.cli import agents
from tests.support.waiting import wait_until


def settled(client, agent, message="Go", **options):
    run = client.submit(agent, message, **options)
    list(run.events())
    return run


def unwrapped(drawing):
    return " ".join(drawing.replace("│", " ").split())


def test_list_filters_and_pages_and_shows_text_as_text(cli, client):
    first, second = (settled(client, "echo", text, user_id="lister") for text in ("fail", f"two\n{agents.HOSTILE}"))

    def ids(*options):
        return [run["run_id"] for run in json.loads(cli("runs", "list", "--user", "lister", "--json", *options).out)]

    assert ids() == [second.run_id, first.run_id]
    assert ids("--status", "ERROR") == ids("--before", second.run_id) == [first.run_id]
    assert ids("--limit", 1) == ids("--session", second.session_id) == [second.run_id]
    assert ids("--agent", "leader") == ids("--tag", "none") == ids("--tenant", "another") == []
    _, newest, _ = cli("runs", "list", "--user", "lister").out.splitlines()
    assert newest.split()[:3] == [second.run_id, "echo", "completed"]
    assert newest.endswith("two [bold]:smile:[/bold] \\x1b]0;title\\x07")


def test_show_draws_workers_attempts_and_each_members_tokens(cli, client):
    run = settled(client, "leader")
    [member] = [client.get(step.child_run_id) for step in run.steps() if step.child_run_id]
    tokens = sum(used.input_tokens + used.output_tokens for used in member.usage().values())

    shown = cli("runs", "show", run.run_id).out

    assert re.search(r"├─ ↻ model scripted +embedded +\+0\.00 s +\d.*\n│ +HTTP 429: Too many requests; backed", shown)
    assert "├─ ✓ model scripted attempt 2" in shown
    assert f"├─ ✓ member scout {tokens} tokens" in shown
    assert re.search(r"│  ├─ ✓ tool look_up +embedded", shown)
    assert "\x1b" not in shown
    data = json.loads(cli("runs", "show", run.run_id, "--json").out)
    assert [step["member"]["run_id"] for step in data["steps"] if "member" in step] == [member.run_id]
    assert data["content"] == run.result().content
    assert run.run_id in cli("runs", "watch", member.run_id).mistake


def test_show_says_why_a_step_waits(cli, client):
    backing_off, gated = client.submit("patient", "Go", session_id="line"), client.submit("queuer", "Go")
    behind = client.submit("echo", "Next", session_id="line")

    for run, reason in [
        (backing_off, "Backing off after 1 failed attempt. The next is due in 1"),
        (behind, f"an earlier run of this session is still going. See run {backing_off.run_id}."),
        (gated, "Waiting for room under its limit: 1 call at a time (max_concurrency)."),
    ]:
        wait_until(lambda run=run, reason=reason: reason in unwrapped(cli("runs", "show", run.run_id).out), what=reason)
    for run in (behind, backing_off):
        run.cancel()


@pytest.mark.parametrize(
    ("status", "queue", "agent", "reason"),
    [
        ("ready", "gpu", "a", "No live worker serves queue “gpu”. Start one with --queues gpu."),
        ("delayed", "agents", "b", "No live worker on queue “agents” has the agent “b”."),
        ("ready", "agents", "a", "Waiting for a free slot in queue “agents”"),
        ("running", "agents", "a", "Worker gone has fallen silent."),
    ],
)
def test_what_the_fleet_lacks_is_named(status, queue, agent, reason):
    ids = {"id": "s", "run": 1, "root": 1, "run_id": "r", "root_run_id": "r"}
    step = Step(**ids, kind="tool", label="t", status=status, queue=queue, rank=0, due=10, worker="gone")
    workers = [WorkerInfo(id="1", name="w", queues=["agents"], agents=["a"])]

    assert Circumstances(now=0, agents={step.run: agent}, workers=workers).explain(step).text.startswith(reason)


def test_one_call_is_approved_and_the_rest_rejected(cli, client):
    run = settled(client, "refunds")
    first = run.result().tools[0].tool_call_id
    assert f"refund(order_id=7) awaits approval (call {first})" in cli("runs", "show", run.run_id).out
    assert "order_id=8" in cli("runs", "approve", run.run_id, "--call", "nonesuch").mistake

    assert cli("runs", "approve", run.run_id, "--call", first).out == "Approved refund(order_id=7).\n"
    assert run.result(60).is_paused
    assert cli("runs", "reject", run.run_id, "--note", "Too late").out == "Rejected refund(order_id=8).\n"

    assert [tool.result for tool in run.result(60).tools] == ["refunded 7", "The user declined this call. Too late"]
    assert "isn't paused" in cli("runs", "approve", run.run_id).mistake


def test_approve_takes_input_and_results(cli, client):
    mail, place = settled(client, "mailer"), settled(client, "locator")
    assert "--input address=VALUE" in cli("runs", "approve", mail.run_id).mistake
    assert 'send_receipt(paper="A4") awaits address, copies (' in cli("runs", "show", mail.run_id).out
    mistake = cli("runs", "approve", mail.run_id, "--input", "copies=x").mistake
    assert "address is required" in mistake and "copies must be a whole number" in mistake
    assert "'adress=x'" in cli("runs", "approve", mail.run_id, "--input", "adress=x").mistake
    assert "--result" in cli("runs", "approve", place.run_id).mistake

    cli("runs", "approve", mail.run_id, "--input", "address=a=b", "--input", "copies=2")
    cli("runs", "approve", place.run_id, "--result", "Oslo")

    assert cli("runs", "watch", mail.run_id).out == "Result: sent 3 to a=b\n"
    assert cli("runs", "watch", place.run_id).out == "Result: Oslo\n"
    assert [run.result().tools[0].confirmed_by for run in (mail, place)] == [getpass.getuser()] * 2


def test_a_failed_run_is_retried(cli, client):
    run = client.submit("echo", "fail once")
    with pytest.raises(ModelProviderError):
        run.result(60)
    assert f"agent-workers runs retry {run.run_id}" in (shown := cli("runs", "show", run.run_id).out)
    assert "Error    HTTP 400: " in shown
    assert json.loads(cli("runs", "show", run.run_id, "--json").out)["error"]["http_status"] == 400
    agents.mended.set()

    assert cli("runs", "retry", run.run_id).code == 0

    assert cli("runs", "watch", run.run_id)[:2] == (0, "You said fail once\n")
    assert "not ERROR" in cli("runs", "retry", run.run_id).mistake


def test_a_run_is_cancelled_once(cli, client):
    run = client.submit("holder", "Wait")

    assert cli("runs", "cancel", run.run_id).out.startswith("Cancelled")

    assert run.status() is RunStatus.cancelled
    assert cli("runs", "watch", run.run_id).code == 1
    assert "already ended" in cli("runs", "cancel", run.run_id).out


@pytest.mark.parametrize("verb", ["show", "watch", "cancel", "approve", "reject", "retry"])
def test_another_tenants_run_is_unknown(cli, client, verb):
    run = settled(client, "refunder")

    assert "There is no run" in cli("runs", verb, run.run_id, "--tenant", "another").mistake
    assert run.status() is RunStatus.paused


def test_prune_deletes_only_what_is_old_enough_and_the_tenants_own(cli, client):
    kept = settled(client, "echo")
    cli("run", "echo", "Old", "--tenant", "pruned")

    assert cli("runs", "prune", "--older-than", "1h", "--tenant", "pruned").out == "Deleted 0 runs.\n"
    assert cli("runs", "prune", "--older-than", "0s", "--tenant", "pruned").out == "Deleted 1 run.\n"
    assert kept.status() is RunStatus.completed
    assert "such as 90m" in cli("runs", "prune", "--older-than", "30").mistake
    cli("runs", "prune", "--older-than", "0s", "--all-tenants")
    assert "There is no run" in cli("runs", "show", kept.run_id).mistake
