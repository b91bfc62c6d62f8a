"""The private parts of Flower that `celery_app/flower.py` and `flower_links.py` rely on.

A failure here means that a release has changed one, and that a safeguard of ours may be bypassed in silence. Adapt the
function that the test names, and run tests/celery/test_flower*.py before you raise the cap in pyproject.toml.
"""

import inspect
from functools import cached_property
from pathlib import Path
from types import SimpleNamespace

import flower.api
import flower.command
import flower.views
import pytest
from celery.events.state import State
from flower.app import Flower
from flower.events import EventsState
from flower.options import default_options
from flower.urls import handlers
from flower.utils import template
from flower.utils.broker import Redis
from flower.views.tasks import TasksView, TaskView
from tornado.template import Template

from agent_workers.celery_app.flower import DEFAULTS, AgentFlower
from agent_workers.celery_app.flower_links import ROOT_LINK
from tests.support.introspection import names_used_by, overrides, parameters

PACKAGE = Path(flower.__file__).parent


def test_the_command_builds_its_app_from_a_global_that_we_can_replace():
    """For `patch_command` and `AgentFlower.__init__`."""
    assert flower.command.Flower in (Flower, AgentFlower)
    assert "Flower" in names_used_by("flower.command:flower")
    assert parameters(Flower.__init__).startswith("options, capp, ")


def test_the_command_reads_its_file_with_a_global_that_we_can_replace(monkeypatch):
    """For `patch_command` and `_read_settings`."""
    calls = []
    monkeypatch.setattr(flower.command, "parse_command_line", lambda _: None)
    monkeypatch.setattr(flower.command, "parse_config_file", lambda path, final: calls.append((path, final)))
    flower.command.apply_options("flower", [])
    assert [(path.rpartition("/")[2], final) for path, final in calls] == [("flowerconfig.py", False)]


def test_the_options_that_we_set_or_read_exist():
    """For `DEFAULTS` and `AgentFlower`."""
    assert flower.command.options is default_options
    assert {*DEFAULTS, "basic_auth", "auth", "unix_socket", "port", "url_prefix", "conf"} <= set(
        default_options.as_dict()
    )


@pytest.mark.parametrize(
    ("name", "expected", "user"),
    [
        ("start_http_server", "", "flower.command:flower"),
        ("find_handler", "request, **kwargs", "tornado.routing:_RoutingDelegate.headers_received"),
    ],
)
def test_what_we_override_has_the_same_parameters_and_is_still_called(name, expected, user):
    """For `AgentFlower`."""
    assert overrides(AgentFlower) == {"start_http_server", "find_handler"}
    assert parameters(getattr(Flower, name)) == expected
    assert name in names_used_by(user)


def test_the_pages_get_queue_lengths_from_a_global_that_we_can_replace(monkeypatch):
    """For `_QueueLengths`."""
    monkeypatch.setattr(flower.views, "Broker", lambda *_, **__: "ours")
    conf = SimpleNamespace(broker_transport_options={}, broker_use_ssl=None)
    application = SimpleNamespace(transport="redis", broker_uri_with_password="redis://")
    handler = SimpleNamespace(application=application, capp=SimpleNamespace(conf=conf))
    assert flower.views.BaseHandler.get_broker(handler) == "ours"
    for page in ("flower.views.broker:BrokerView.get", "flower.api.tasks:GetQueueLengths.get"):
        assert {"get_broker", "queues"} <= names_used_by(page)
    assert inspect.iscoroutinefunction(Redis.queues) and parameters(Redis.queues) == "names"


@pytest.mark.parametrize("name", ["broker_uri", "broker_uri_with_password"])
def test_the_brokers_address_can_be_assigned(name):
    """For `AgentFlower.__init__`."""
    assert isinstance(vars(Flower)[name], cached_property)


def test_events_reach_flower_through_a_method_that_is_looked_up_when_its_thread_starts():
    """For `AgentFlower._on_event`, which keeps producers' arguments out of Flower."""
    assert "on_event" in names_used_by("flower.events:Events.run")
    assert "on_event" not in names_used_by("flower.events:Events.__init__")
    assert "start" not in names_used_by("flower.app:Flower.__init__")
    assert parameters(flower.events.Events.on_event) == "event"


def test_a_variable_opens_the_api_to_callers_without_a_password():
    """For `AgentFlower.__init__`."""
    assert "FLOWER_UNAUTHENTICATED_API" in inspect.getsource(flower.api)


def test_the_pages_that_we_replace_have_the_same_paths_and_methods():
    """For `LinkedFlower`."""
    pages = {each.regex.pattern: (each.handler_class, each.name) for each in handlers if hasattr(each, "regex")}
    assert (pages["/task/(.+)$"], pages["/tasks$"]) == ((TaskView, "task"), (TasksView, "tasks"))
    assert parameters(TaskView.get) == "task_id"
    assert "render" in names_used_by("flower.views.tasks:TaskView.get")


def test_a_tasks_page_has_the_link_that_we_change():
    """For `flower_links.ROOT_LINK`."""
    task = State().Task("a", state="SUCCESS", root_id="run", parent_id="parent")
    source = (PACKAGE / "templates/task.html").read_text().partition("{% block container %}")[2]
    functions = dict(inspect.getmembers(template, inspect.isfunction))
    page = Template("{% block container %}" + source, whitespace="single").generate(
        task=task, read_only=True, reverse_url=lambda name, value: f"/{name}/{value}", **functions
    )
    assert [link[0].removeprefix(link[1]) for link in ROOT_LINK.finditer(page)] == [b"/task/run"]


def test_the_list_of_tasks_is_a_table_whose_events_we_can_listen_to():
    """For `flower_links._SEARCH_FROM_URL`. Once Flower's script reads `search` from the URL, ours needn't."""
    script = (PACKAGE / "static/js/flower.js").read_text()
    assert "$('#tasks-table').DataTable(" in script
    assert "initialSearch = ['state', 'worker', 'name']" in script
    [tables] = [path.read_text() for path in PACKAGE.glob("static/js/datatables-*.js")]
    assert '"preInit"' in tables and '"stateLoadParams"' in tables
    assert "</body>" in (PACKAGE / "templates/base.html").read_text()


def test_a_state_of_our_own_ends_a_task_under_a_new_name_and_is_not_counted():
    """For `StepRequest.end`."""
    state = EventsState()
    for clock, (kind, fields) in enumerate([("received", {"name": "a"}), ("started", {}), ("skipped", {"name": "b"})]):
        common = {"uuid": "t", "hostname": "w", "timestamp": 1, "local_received": 1, "clock": clock}
        state.event({"type": f"task-{kind}", **common, **fields})
    assert state.search_engine.matching_ids("state:SKIPPED") == {"t"}
    assert state.tasks["t"].name == "b"
    assert set(state.counter["w"]) == {"task-received", "task-started", "task-skipped"}
