"""The programs of docs/celery.md and docs/webhooks.md, on a real worker of the page's own app."""

import json
import sys

import pytest

from agent_workers import Conflict
from tests.celery.support import CELERY, PATIENCE, WORKER, producer_on, save_files_of
from tests.docs.page import promised_output
from tests.support import forkserver
from tests.support.fleet import Fleet
from tests.support.services import free_port
from tests.support.waiting import wait_until

SECRET = "whsec_c2VjcmV0IG9mIHRoZSBtYW51YWw="
WITHOUT_OURS = "import sys; sys.modules.update(agent_core=None, agent_workers=None); "
ONLY_CELERY = ("celery.app.amqp", "celery.app.base", "celery.backends.redis", "kombu.transport.redis")
BOTH = """
    import producer  # its own task needs a worker too
    from tasks import app, calculator

    from agent_core.testing import ScriptedModel, call

    calculator.model = ScriptedModel([call("divide", x=6, y=3), call("divide", x=1, y=0)], "Done")
"""


@pytest.fixture(scope="module")
def files(fleet):
    return save_files_of("celery.md", fleet.folder) | save_files_of("webhooks.md", fleet.folder)


@pytest.fixture(scope="module")
def fleet(tmp_path_factory, module_database, module_redis):
    with Fleet(tmp_path_factory.mktemp("manual"), module_database, module_redis.url) as fleet:
        yield fleet


@pytest.fixture(scope="module", autouse=True)
def worker(fleet, files):
    fleet.set(webhook_hosts="127.0.0.1", webhook_secrets=json.dumps({"": SECRET}))
    fleet.write(BOTH, "both")
    fleet.start(*CELERY, "-A", "both", *WORKER, "-c", "1").wait_for(" ready")


def output_of(fleet, program, preload=ONLY_CELERY, **environment):
    options = {"cwd": fleet.folder, "env": fleet.env | environment, "preload": preload}
    return forkserver.output_of([sys.executable, "-c", program], **options).splitlines()


def test_the_producer_works_with_only_celery(fleet, files):
    printed = output_of(fleet, WITHOUT_OURS + "import runpy; runpy.run_path('producer.py', run_name='__main__')")
    assert printed == promised_output(files["producer.py"])


def test_a_producer_without_our_packages_reads_our_errors(fleet):
    program = "from producer import ask; print(repr(ask(agent='nobody').delay().get(60, propagate=False)))"
    [printed] = output_of(fleet, WITHOUT_OURS + program)
    assert printed.startswith("UnknownAgent(\"No worker has registered agent 'nobody'")


def test_beat_starts_a_run_each_time(fleet):
    fleet.write("from schedule import app\napp.conf.beat_schedule['digest']['schedule'] = 0.2", "sooner")
    beat = fleet.start(*CELERY, "-A", "sooner", "beat")
    wait_until(lambda: len(fleet.client.list(tag="digest", status="COMPLETED")) >= 2, PATIENCE)
    beat.kill()


def test_the_apps_own_task_still_works(fleet):
    with producer_on(fleet.redis_url) as app:
        assert app.send_task("tasks.divide", [6, 3]).get(PATIENCE) == 2


def test_the_apps_task_is_a_tool_on_the_same_single_slot_and_its_error_comes_from_the_backend(fleet):
    quotient, failed = fleet.client.submit("calculator", "Divide").result(PATIENCE).tools
    assert (quotient.result, failed.tool_call_error) == ("2.0", True)
    assert "ZeroDivisionError: float division by zero" in failed.result


def test_the_producers_signal_arrives(fleet):
    output_of(fleet, WITHOUT_OURS + "import paid")
    fleet.client.signal("paid:17", 40)
    with pytest.raises(Conflict):
        fleet.client.signal("paid:17", 41)


def test_the_receiver_verifies_its_webhook(fleet, files):
    printed = output_of(fleet, "import receiver", forkserver.WORKERS, SECRET=SECRET, PORT=str(free_port()))
    assert printed == promised_output(files["receiver.py"])
