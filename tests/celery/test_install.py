"""`install`, in an app of the user's and in a Django project."""

import sys

import psycopg
import pytest
from celery import Celery

from agent_core import Agent
from agent_core.testing import ScriptedModel
from agent_workers import SetupError, install
from tests.celery.support import CELERY, PATIENCE, WORKER, ask, producer_on, save_files_of
from tests.support.waiting import wait_until

AGENT = Agent(name="plain", model=ScriptedModel())
TRANSPORT = {"global_keyprefix": "shop:", "sep": "/", "priority_steps": [0, 2, 4, 6, 8]}

PROJECT = {
    "settings": f"""
        import os
        from urllib.parse import urlsplit

        import celery_app  # as a project's __init__.py does, while the settings are still loading

        database = urlsplit(os.environ["AGENT_WORKERS_DATABASE_URL"])
        DATABASES = {{"default": {{
            "ENGINE": "django.db.backends.postgresql", "NAME": database.path[1:], "USER": database.username,
            "HOST": database.hostname, "PORT": database.port, "OPTIONS": {{"application_name": "shop"}},
        }}}}
        INSTALLED_APPS = ["shop"]
        CELERY_BROKER_URL = CELERY_RESULT_BACKEND = os.environ["AGENT_WORKERS_REDIS_URL"]
        CELERY_BROKER_TRANSPORT_OPTIONS = {TRANSPORT}
        CELERY_TASK_DEFAULT_QUEUE = "shop"
        CELERY_TASK_CREATE_MISSING_QUEUES = False
    """,
    "shop/__init__": """
        import gc

        gc.disable()  # a collection would close a leaked connection, and hide it
    """,
    "shop/models": """
        from django.db import models

        class Order(models.Model):
            id = models.AutoField(primary_key=True)
            status = models.TextField()
    """,
    "shop/tasks": """
        from celery import shared_task
        from shop.models import Order

        @shared_task(name="note")
        def note(response):
            return [response["content"], Order.objects.count()]
    """,
}

SCRIPT = """
from agent_core.testing import ScriptedModel, call


def count_orders() -> int:
    return Order.objects.count()


async def first_order() -> str:
    return (await Order.objects.afirst()).status


def report(request):
    return " ".join(message.text for message in request.messages if message.role == "tool")


agent.model = ScriptedModel([call("find_order", number=7), call("count_orders"), call("first_order")], report)
agent.tools += [count_orders, first_order]
"""


@pytest.mark.parametrize("pool", ["prefork", "threads"])
def test_a_django_projects_tools_use_the_orm_beside_its_own_tasks_and_leak_no_connections(fleet, pool):
    (fleet.folder / "shop").mkdir()
    for module, source in PROJECT.items():
        fleet.write(source, module)
    fleet.write(save_files_of("celery.md", fleet.folder)["shop_agents.py"] + SCRIPT, "shop_agents")
    fleet.set(lease_seconds=600)
    with psycopg.connect(fleet.database_url, autocommit=True) as database:
        database.execute("create table shop_order as select 7 as id, 'sent' as status")
        fleet.start(*CELERY, "-A", "celery_app", *WORKER, "-P", pool, "-c", "2").wait_for(" ready")

        runs = fleet.client.submit_many("shop", ["Where is it?"] * 3)
        assert [run.result(PATIENCE).content for run in runs] == ["sent 1 sent"] * 3
        with producer_on(fleet.redis_url, broker_transport_options=TRANSPORT) as app:
            noted = ask(app, "shop", message="Hi") | app.signature("note")
            assert noted().get(PATIENCE) == ["sent 1 sent", 1]
            assert app.backend.client.keys("agents*") == []  # nothing went to a list without the prefix

        count = "select count(*) from pg_stat_activity where application_name = 'shop'"
        wait_until(lambda: database.execute(count).fetchone() == (0,), what="Django's connections to close")


def test_our_queue_is_added_unless_the_worker_is_told_otherwise(fleet):
    save_files_of("celery.md", fleet.folder)
    fleet.write(
        """
        import runpy

        served = []
        for options in ({}, {"queues": ["celery"]}, {"exclude_queues": ["agents"]}):
            app = runpy.run_path("tasks.py")["app"]
            app.Worker(**options)
            served.append(sorted(app.amqp.queues.consume_from))
        print(f"{served} done")
        """,
        "program",
    )
    fleet.env["OPENAI_API_KEY"] = "unused"
    program = fleet.start(sys.executable, "program.py").wait_for("done")
    assert "[['agents', 'celery'], ['celery'], ['celery']] done" in program.output


def test_the_apps_settings_and_other_apps_stay_as_they_are():
    plain, equipped = (Celery(broker="redis://127.0.0.1:1/0", set_as_current=False) for _ in range(2))
    install(equipped, [AGENT])
    added = equipped.tasks.keys() - plain.tasks.keys()
    assert added == {f"agent_workers.{name}" for name in ("run", "tool", "submit", "recall", "signal", "task_ended")}
    assert dict(equipped.conf) == dict(plain.conf)


def test_a_broker_that_isnt_redis_is_refused():
    with pytest.raises(SetupError, match="broker is one Redis"):
        install(Celery(broker="amqp://127.0.0.1", set_as_current=False), [AGENT])


@pytest.mark.parametrize(
    ("conf", "cause"),
    [({"broker_url": "memory://"}, "broker is one Redis"), ({"accept_content": ["msgpack"]}, "accepts JSON")],
)
def test_a_later_configuration_that_cant_work_stops_the_worker(conf, cause):
    install(app := Celery(set_as_current=False), [AGENT])
    app.config_from_object({"broker_url": "redis://127.0.0.1:1/0"} | conf)
    with pytest.raises(SetupError, match=cause):
        app.WorkController(pool_cls="threads")


def test_an_unknown_keyword_is_refused():
    with pytest.raises(TypeError, match="no argument 'database'"):
        install(Celery(set_as_current=False), [AGENT], database="sqlite://")
