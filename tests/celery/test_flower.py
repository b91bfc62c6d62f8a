"""Real Flower, watching two real workers."""

import json
import sys
import uuid

import httpx
import pytest
import redis

from agent_core import RunStatus
from tests.celery.support import CELERY, PATIENCE, WORKER, ask, producer_on
from tests.support.fleet import ROOT, Fleet
from tests.support.services import free_port
from tests.support.waiting import wait_until

FLOWER = (sys.executable, "-m", "agent_workers", "flower")

AGENTS = """
    import time

    from agent_core import Agent, tool
    from agent_core.errors import ModelProviderError
    from agent_core.testing import ScriptedModel, call
    from agent_workers import ToolContext
    from agent_workers.ledger import sweeps

    sweeps.RESEND_AFTER = 3600  # or a step whose worker is slow to claim it would show as two tasks

    @tool(queue="tools", retries=1, delay_between_retries=0)
    def refund(reason: str, context: ToolContext) -> str:
        if context.attempt == 1:
            raise RuntimeError("hush: the tool's error")
        return "hush: the tool's result"

    @tool(queue="tools")
    def linger(context: ToolContext) -> str:
        while not context.cancelled:
            time.sleep(0.02)
        return "left"

    def refuse(request):
        raise ModelProviderError("hush: the model's error", 400)

    billing = Agent(name="billing", model=ScriptedModel("hush: the member's answer"))
    hand_over = call("transfer_task_to_billing", task_description="hush: the task", expected_output="hush")
    script = ScriptedModel(call("refund", reason="hush: an argument"), hand_over, "hush: the answer")
    support = Agent(name="support", model=script, tools=[refund], team=[billing])
    broken = Agent(name="broken", model=ScriptedModel(refuse))
    slow = Agent(name="slow", model=ScriptedModel(call("linger"), "Done"), tools=[linger])
"""


@pytest.fixture(scope="module")
def fleet(tmp_path_factory, module_database, module_redis):
    with redis.from_url(module_redis.url) as server:
        server.execute_command("ACL SETUSER", "fleet", "on", ">hush", "+@all", "~*", "&*")
    url = module_redis.url.replace("//", "//fleet:hush@")
    with Fleet(tmp_path_factory.mktemp("fleet"), module_database, url, agents="agents") as fleet:
        fleet.write(AGENTS)
        yield fleet


@pytest.fixture(scope="module")
def flower(fleet):
    """An HTTP client for it, once it hears both workers."""
    port = free_port()
    one = fleet.worker("one", wait=False)
    two = fleet.start(
        *CELERY, "-A", "agent_workers", *WORKER, "-n", "celery@two", "-Q", "tools", "-P", "prefork", "-c1"
    )
    fleet.start(*FLOWER, "--port", port).wait_for(f"ready at http://127.0.0.1:{port}")
    one.wait_for(" ready")
    two.wait_for(" ready")
    with httpx.Client(base_url=f"http://127.0.0.1:{port}", timeout=PATIENCE) as http:
        wait_until(lambda: len(http.get("/api/workers?status=1").json()) == 2, PATIENCE)
        yield http


def tasks_of(flower, run_id, count):
    """Found by searching, once that many have ended."""

    def ended():
        found = flower.get("/api/tasks", params={"search": run_id}).json().values()
        over = [task for task in found if task["name"] and task["state"] not in ("PENDING", "RECEIVED", "STARTED")]
        return len(over) >= count and sorted(over, key=lambda task: task["received"])

    return wait_until(ended, PATIENCE)


def test_a_runs_model_tool_and_member_tasks_are_found_on_two_workers(fleet, flower):
    run = fleet.client.submit("support", "hush: the prompt")
    run.result(PATIENCE)
    tasks = tasks_of(flower, run.run_id, 7)
    assert [(task["name"], task["state"], task["worker"]) for task in tasks] == [
        ("support.model", "SUCCESS", "celery@one"),
        ("support.tool.refund", "RETRY", "celery@two"),
        ("support.tool.refund", "SUCCESS", "celery@two"),
        ("support.model", "SUCCESS", "celery@one"),
        ("support.member.billing.model", "SUCCESS", "celery@one"),
        ("support.member.billing", "SUCCESS", "celery@one"),
        ("support.model", "SUCCESS", "celery@one"),
    ]
    assert [task["parent_id"] for task in tasks] == [None, *(task["uuid"] for task in tasks[:-1])]
    assert {task["root_id"] for task in tasks} == {run.run_id}
    assert "hush" not in json.dumps(tasks)


def test_a_failed_step_shows_as_failed_without_its_cause(fleet, flower):
    [task] = tasks_of(flower, fleet.client.submit("broken", "Hi").run_id, 1)
    assert (task["name"], task["state"]) == ("broken.model", "FAILURE")
    assert "hush" not in json.dumps(task)


def test_a_plain_producers_task_ends_with_its_run_and_shows_nothing_private(fleet, flower):
    with producer_on(fleet.redis_url, task_send_sent_event=True) as app:
        waiting = ask(app, "support", message="hush").apply_async(countdown=3600)
        sent = [ask(app, agent, message="hush").delay() for agent in ("support", "broken", "hush")]
        for task in sent:
            task.get(PATIENCE, propagate=False)
    submits = [tasks_of(flower, task.id, count)[0] for task, count in zip(sent, (9, 3, 1), strict=True)]
    assert [(task["name"], task["state"], task["exception"]) for task in submits] == [
        ("support.submit", "SUCCESS", None),
        ("broken.submit", "FAILURE", "ModelProviderError"),
        ("agent_workers.submit", "FAILURE", "UnknownAgent"),
    ]
    assert tasks_of(flower, sent[0].id, 9)[1]["parent_id"] == sent[0].id

    def inspected():
        text = flower.get("/api/workers", params={"refresh": 1, "workername": "celery@one"}).text
        return waiting.id in text and "result_backend" in text and text

    pages = ["/api/tasks", f"/api/task/result/{sent[0].id}", f"/task/{sent[0].id}", "/metrics", "/worker/celery@one"]
    assert "hush" not in wait_until(inspected, PATIENCE)
    assert [page for page in pages if "hush" in flower.get(page).text] == []
    assert "hush" not in flower.get("/broker").raise_for_status().text


def test_a_signals_value_and_a_tasks_result_show_neither_in_flower_nor_in_a_log(fleet, flower):
    with producer_on(fleet.redis_url, task_send_sent_event=True) as app:
        sent = [
            app.send_task(
                "agent_workers.task_ended", ["hush"], {"key": "k", "tenant": "", "run_id": "r"}, queue="tools"
            ),
            app.send_task("agent_workers.signal", ["", "hush: a mistake"], queue="tools"),
            app.send_task("agent_workers.signal", kwargs={"key": "new", "value": "hush"}, queue="tools"),
        ]
        tasks = [tasks_of(flower, task.id, 1)[0] for task in sent]
    assert [task["exception"] for task in tasks] == [None, "ValueError", None]
    [log] = [text for path in fleet.folder.glob("*.log") if sent[0].id in (text := path.read_text())]
    assert "hush" not in json.dumps(tasks) + "".join(log.partition(sent[0].id)[1:])


@pytest.mark.parametrize("terminate", [True, False])
def test_revoking_a_task_cancels_its_run(fleet, flower, terminate):
    run = fleet.client.submit("slow", "Hi")

    def running():
        found = flower.get("/api/tasks", params={"search": run.run_id, "state": "STARTED"}).json().values()
        return [task["uuid"] for task in found if task["name"] == "slow.tool.linger"]

    [task_id] = wait_until(running, PATIENCE)
    flower.post(f"/api/task/revoke/{task_id}", data={"terminate": terminate}).raise_for_status()
    assert run.result(PATIENCE).status is RunStatus.cancelled
    wait_until(lambda: flower.get(f"/api/task/info/{task_id}").json()["state"] == "REVOKED", PATIENCE)


@pytest.mark.parametrize("headers", [{"Origin": "https://example.com"}, {"Host": "example.com"}])
def test_without_a_password_it_refuses_other_sites_pages(flower, headers):
    assert flower.get("/api/tasks", headers=headers).status_code == 403
    assert flower.post(f"/api/task/revoke/{uuid.uuid4()}", headers=headers).status_code == 403


def test_off_loopback_it_needs_a_password(fleet):
    example = (ROOT / "config/flowerconfig.py").read_text()
    (fleet.folder / "saved_on_windows.py").write_text(example, encoding="utf-8-sig", newline="\r\n")
    refused = fleet.cli("flower", "--conf", "saved_on_windows.py", timeout=PATIENCE)
    assert refused.returncode == 1
    assert refused.stderr == "Error: Flower on 0.0.0.0 needs a password. Set FLOWER_BASIC_AUTH=user:password.\n"


def test_celerys_own_command_starts_it_on_loopback_and_takes_a_password(fleet):
    port = free_port()
    program = fleet.start(*CELERY, "-A", "agent_workers", "flower", f"--port={port}", "--basic-auth=ann:hush")
    program.wait_for(f"ready at {(url := f'http://127.0.0.1:{port}')}")
    with httpx.Client(base_url=url, timeout=PATIENCE) as http:
        assert http.get("/api/tasks").status_code == 401
        assert http.get("/api/tasks", auth=("ann", "hush")).status_code == 200
        assert http.get("/healthcheck").status_code == 200


def test_behind_a_prefix_the_addresses_that_we_print_lead_to_it(fleet):
    home = f"http://127.0.0.1:{(port := free_port())}"
    program = fleet.start(*CELERY, "-A", "agent_workers", "flower", f"--port={port}", "--url-prefix=ops")
    program.wait_for(f"ready at {home}/ops")
    for url in (home, f"{home}/ops"):
        assert httpx.get(url, follow_redirects=True, timeout=PATIENCE).raise_for_status().url == f"{home}/ops/"
