"""A failover loses a run's ending after Celery's result backend was told of it."""

import gc
import threading
from itertools import count

import pytest

from agent_core import Agent
from agent_core.testing import ScriptedModel, call
from agent_workers.celery_app import replies
from agent_workers.testing import embedded
from tests.celery.support import ask, producer_on
from tests.control.rig import PATIENCE, Hold
from tests.failover.test_lost_commits import reconnected
from tests.support.standby import Standby
from tests.support.waiting import wait_until


@pytest.mark.parametrize("late", [False, True], ids=["told before the failover", "told after the run was redone"])
def test_the_stored_result_ends_as_the_ledgers(primary, redis_url, monkeypatch, late):
    hold, numbers, finish = Hold(), count(1), replies._finish
    reached, go_on, told = threading.Event(), threading.Event(), []

    def finish_the_first_late(node, request, result):
        if late and result.response.content == "draw 1":
            reached.set()
            go_on.wait(PATIENCE)
        finish(node, request, result)
        told.append(result.response.content)

    monkeypatch.setattr(replies, "_finish", finish_the_first_late)
    model = ScriptedModel(call("hold"), lambda _: f"draw {next(numbers)}")
    servers = {"database_url": primary.url, "redis_url": redis_url, "lease_seconds": 2}
    with embedded(Agent(name="lottery", model=model, tools=[hold.tool]), **servers) as client:
        with producer_on(redis_url) as app:
            task_id = ask(app, "lottery", message="Go").delay().id
            hold.entered()
            standby = Standby(primary)
            hold.release()
            wait_until(lambda: reached.is_set() or told, PATIENCE)
            standby.take_over()

            wait_until(lambda: "draw 2" in told, PATIENCE)
            go_on.set()
            wait_until(lambda: "draw 1" in told and told[-1] == "draw 2", PATIENCE)
            reconnected(client)
            stored = app.AsyncResult(task_id).get(PATIENCE)
            assert stored["content"] == client.get(task_id).result(PATIENCE).content == "draw 2"
        gc.collect()  # results unsubscribe when they go, which needs Redis
