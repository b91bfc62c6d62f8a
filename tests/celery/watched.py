"""A fleet with a real Flower, for our own app or for a user's."""

import json
from contextlib import contextmanager, suppress

import httpx

from tests.celery.support import CELERY, PATIENCE, WORKER
from tests.support.fleet import Fleet
from tests.support.services import Redis, free_port
from tests.support.waiting import wait_until

AGENTS = """
    import os
    import time
    from pathlib import Path

    from agent_core import Agent, Compaction, ToolContext, tool, workflow
    from agent_core.errors import ModelProviderError
    from agent_core.perform.meter import Meter
    from agent_core.storage.sql import SqliteStorage
    from agent_core.testing import ScriptedModel, call
    from agent_workers.ledger import sweeps

    sweeps.RESEND_AFTER = 3600  # or a step whose worker is slow to claim it would show as two tasks
    Meter.room = lambda *_: (0 if Path("shut").exists() else 1, 1_000_000)
    Meter.take = lambda _, gate, __: gate.rate != "5/second"  # as if another step had used up that limit meanwhile
    is_deployed = "DEPLOYED" in os.environ

    def refuse(*_):
        raise ModelProviderError("hush", 400)

    class FullStorage(SqliteStorage):
        save = refuse

    def hold(context: ToolContext) -> str:
        Path(f"{context.run_id}.begun").touch()
        while not (context.cancelled or Path(context.run_id).exists()):
            time.sleep(0.02)
        return "hush"

    def nap(context: ToolContext) -> None:
        context.sleep(0.01)

    def page() -> str:
        return "word " * 2000

    def die() -> None:
        os._exit(1)

    @tool(retries=1, delay_between_retries=0)
    def flaky(context: ToolContext) -> None:
        assert context.attempt > 1

    def calls(name, function, **options):
        function = tool(function, **options) if options else function
        script = ScriptedModel(call(getattr(function, "name", None) or function.__name__), "Done")
        return Agent(name=name, model=script, tools=[function])

    @workflow
    def flow(text: str, context: ToolContext) -> str:
        return context.run(plain, text).content

    plain = Agent(name="plain", model=ScriptedModel("Hi"))
    ask = call("transfer_task_to_helper", task_description="Help", expected_output="Help")
    boss = Agent(name="boss", model=ScriptedModel(ask, refuse), team=[Agent(name="helper", model=ScriptedModel("Hi"))])
    unready = Agent(name="unready", model=ScriptedModel("Hi"), instructions=lambda: refuse())
    unsaved = Agent(name="unsaved", model=ScriptedModel("Hi"), storage=FullStorage("runs", db_file="runs.db"))
    script = ScriptedModel(call("page"), call("page"), "Done")
    reader = Agent(name="reader", model=script, tools=[page], compaction=Compaction(at_tokens=3000, keep_last=1))
    capped = Agent(name="capped", model=ScriptedModel([call("hold"), call("hold")], "Done"), tools=[hold], queue="cap")
    retrier, sleeper, holder = calls("retrier", flaky), calls("sleeper", nap), calls("holder", hold)
    killer = Agent(name="killer", model=ScriptedModel(call("die")), tools=[die], queue="mortal")
    asker = calls("asker", page, requires_confirmation=True)
    limited = calls("limited", page, rate_limit="5/second")
    steered = Agent(name="steered", model=ScriptedModel("Hi", requests_per_minute=6000))
    changed = calls("changed", page, queue="deployed", at_most_once=is_deployed)
    drained = Agent(name="drained", model=ScriptedModel(call("hold"), "Done"), tools=[hold], queue="drained")
    if not is_deployed:
        removed = calls("removed", page, queue="deployed")
"""

USERS_APP = """
    import os

    from celery import Celery

    from agent_workers import install

    app = Celery("shop", broker=os.environ["AGENT_WORKERS_REDIS_URL"])
    install(app, "agents")
"""


class Watched(Fleet):
    def open(self, app, prefix):
        self.write(AGENTS)
        self.write(USERS_APP, "shop")
        self.app, port = app, free_port()
        self.env["FLOWER_UNAUTHENTICATED_API"] = "true"
        self.start(*CELERY, "-A", app, "flower", "--address=127.0.0.1", f"--port={port}", f"--url-prefix={prefix}")
        self.url = f"http://127.0.0.1:{port}{prefix}"
        self.flower = self.enter_context(httpx.Client(base_url=self.url, timeout=PATIENCE))

    def serve(self, name, queues, pool=None):
        pool = pool or ("prefork" if self.app == "shop" else "threads")
        options = ("-E", "-n", f"celery@{name}", "-Q", queues, "-P", pool, "-c2")
        worker = self.start(*CELERY, "-A", self.app, *WORKER, *options).wait_for(" ready")
        wait_until(lambda: self._hears(f"celery@{name}"), PATIENCE)
        return worker

    def _hears(self, worker):
        try:
            return worker in self.flower.get("/api/workers?status=1").json()
        except httpx.ConnectError:
            return False

    def tasks(self, run=None):
        """What Flower has heard so far. It lags behind the ledger, so wait for a task even when its run has ended."""
        found = self.flower.get("/api/tasks", params={"search": run.run_id if run else ""}).json().values()
        found = [task for task in found if task["received"]]  # a submit's end is sent at once, and may overtake that
        return sorted(found, key=lambda task: task["received"])

    def expect(self, run, *expected):
        """Waits until the run's tasks are these, each as "name STATE", and returns them."""
        tasks = []

        def shown():
            tasks[:] = self.tasks(run)
            return sorted(f"{task['name']} {task['state']}" for task in tasks)

        with suppress(TimeoutError):  # the assertion says what differs
            wait_until(lambda: shown() == sorted(expected), PATIENCE)
        assert shown() == sorted(expected), shown()
        assert "hush" not in json.dumps(tasks)
        return tasks

    def first(self, run, state):
        return wait_until(lambda: [task for task in self.tasks(run) if task["state"] == state], PATIENCE)[0]

    def hold(self, agent="holder"):
        run = self.client.submit(agent, "Hi")
        wait_until((self.folder / f"{run.run_id}.begun").exists, PATIENCE)
        return run


@contextmanager
def watched(postgres, folder, app, prefix=""):
    """`app` is "agent_workers", or "shop" for the user's, whose workers have LOCAL_HANDOFF."""
    with (
        Redis() as server,
        postgres.scratch_database(migrated=True) as url,
        Watched(folder, url, server.url, agents="agents", local_handoff=app == "shop") as fleet,
    ):
        fleet.open(app, prefix)
        yield fleet
