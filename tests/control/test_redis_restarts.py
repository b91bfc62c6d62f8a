import signal

import redis

from tests.control.rig import PATIENCE
from tests.support.waiting import wait_until

AGENTS = """
    from pathlib import Path

    from agent_core import Agent
    from agent_core.testing import ScriptedModel, call
    from tests.support.waiting import wait_until

    def hold() -> str:
        Path("holding").touch()
        return str(wait_until(Path("released").exists, 100))

    busy = Agent(name="busy", model=ScriptedModel(call("hold"), "Done"), tools=[hold])
    quick = Agent(name="quick", model=ScriptedModel("Done"))
"""


def test_a_worker_with_a_task_in_hand_consumes_again_after_a_redis_outage(fleet, redis_server):
    fleet.write(AGENTS)
    worker = fleet.worker("only")
    run = fleet.client.submit("busy", "Go")
    wait_until((fleet.folder / "holding").exists, PATIENCE)

    # Celery cleans up differently when its control connection is the first to break, so that one goes first.
    worker.process.send_signal(signal.SIGSTOP)
    with redis.from_url(redis_server.url) as client:
        wait_until(lambda: client.client_kill_filter(_type="pubsub"), PATIENCE)
    redis_server.stop()
    worker.process.send_signal(signal.SIGCONT)
    wait_until(lambda: "Unrecoverable" in worker.output or "Trying again" in worker.output, PATIENCE)
    assert "Unrecoverable" not in worker.output

    redis_server.start()
    assert fleet.client.submit("quick", "Go").result(PATIENCE).content == "Done"
    (fleet.folder / "released").touch()
    assert run.result(PATIENCE).content == "Done"
