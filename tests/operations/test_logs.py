import json
import logging

import pytest

from agent_core import Agent
from agent_core.testing import ScriptedModel, call
from agent_workers.logs import JsonFormatter, TextFormatter
from agent_workers.testing import embedded


def record(message, **fields):
    return logging.makeLogRecord({"name": "shop", "levelname": "INFO", "msg": message, "created": 0} | fields)


def test_a_text_line_names_the_step_only_while_it_runs(caplog):
    def look_up() -> str:
        logging.getLogger("shop").warning("Looking up")
        return "found"

    caplog.handler.setFormatter(TextFormatter())
    with embedded(Agent(name="shop", model=ScriptedModel(call("look_up"), "Done."), tools=[look_up])) as client:
        run = client.submit("shop", "Hi").result(timeout=30)

    assert f"WARNING shop worker=embedded run_id={run.run_id} step=shop.tool.look_up attempt=1: Looking" in caplog.text
    assert TextFormatter("w1").format(record("Idle")) == "1970-01-01T00:00:00.000Z INFO shop worker=w1: Idle"


def test_text_cant_start_a_line_or_drive_the_terminal():
    assert TextFormatter().format(record("a\nb\x1b[2J")).endswith(": a\n    b\\x1b[2J")


@pytest.mark.parametrize("odd", [float("nan"), {(1, 2): 3}, b"\xff", object()])
def test_a_json_line_is_one_valid_object_whatever_its_extras(odd):
    error = ValueError("two\nlines")
    text = JsonFormatter().format(record("a\nb", odd=odd, level="mine", exc_info=(ValueError, error, None)))
    line = json.loads(text, parse_constant=pytest.fail)

    assert "\n" not in text
    assert (line["message"], line["level"], line["exception"]) == ("a\nb", "INFO", "ValueError: two\nlines")
    assert isinstance(line["odd"], str)


def test_the_task_arguments_that_celery_attaches_are_left_out():
    assert "private" not in JsonFormatter().format(record("Failed", name="celery.app.trace", data={"args": "private"}))
