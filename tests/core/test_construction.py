"""Mistakes that are caught before anything runs."""

import math
import subprocess
import sys
import threading

import pytest

import agent_core
from agent_core import Agent, Audio, File, Function, Image, Memory, OpenAIChat, Toolkit, Video, tool
from tests.scenarios.scripts import add, make


@pytest.mark.parametrize(
    ("options", "error", "words"),
    [
        ({"instruction": "Be brief"}, TypeError, "instruction"),
        ({"model": "gpt-4o"}, TypeError, "model must be Model"),
        ({"instructions": ["Be brief", 3]}, TypeError, "instructions .* a list of int, str"),
        ({"references_format": "xml"}, TypeError, "references_format .* not 'xml'"),
        ({"memory": Memory(model="gpt-4o-mini")}, TypeError, "Memory's model must be Model"),
        ({"response_model": dict}, TypeError, "response_model"),
        ({"tools": ["add"]}, TypeError, "tools"),
        ({"tools": [Toolkit]}, TypeError, r"write Toolkit\(\)"),
        ({"tools": [lambda: 1]}, ValueError, r"@tool\(name"),
        ({"tools": [Toolkit(tools=[add], requires_confirmation_tools=["ad"])]}, ValueError, "no tool 'ad'"),
        ({"retries": -1}, ValueError, "retries must be at least 0"),
        ({"run_timeout": 0}, ValueError, "run_timeout"),
        ({"run_timeout": math.nan}, ValueError, "run_timeout .* not nan"),
        ({"delay_between_retries": math.inf}, ValueError, "delay_between_retries .* 100 years"),
        ({"timezone_identifier": "Europe"}, ValueError, "timezone_identifier 'Europe'"),
        ({"team": [Agent(name="Bo!"), Agent(name="bo")]}, ValueError, "transfer_task_to_bo"),
    ],
)
def test_a_bad_parameter_is_named(options, error, words):
    with pytest.raises(error, match=words):
        Agent(**options)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"show_results": True}, "show_results"),
        ({"requires_confirmation": True, "external_execution": True}, "only one of"),
        ({"requires_confirmation": True, "user_input_fields": ["a"]}, "one way only"),
        ({"user_input_fields": ["c"]}, "no parameter 'c'"),
        ({"rate_limit": "often"}, "rate_limit 'often'"),
        ({"timeout": 0}, "timeout"),
        ({"timeout": math.nan}, "timeout"),
        ({"delay_between_retries": math.nan}, "delay_between_retries"),
        ({"retries": -1}, "retries"),
    ],
)
def test_a_bad_tool_option_is_named(options, words):
    with pytest.raises(ValueError, match=words):
        tool(**options)(add)


@pytest.mark.parametrize("name", ["requests_per_minute", "tokens_per_minute"])
@pytest.mark.parametrize("value", [-1, 0.5, math.inf, "many"])
def test_a_models_bad_rate_is_named(name, value):
    with pytest.raises(ValueError, match=f"{name} must be a whole number"):
        OpenAIChat(**{name: value})


@pytest.mark.parametrize("options", [{"tool_hooks": print}, {"timeout": "5"}, {"user_input_fields": "a"}])
def test_a_tool_option_of_the_wrong_type_is_named(options):
    with pytest.raises(TypeError, match=f"Tool 'add': {next(iter(options))} must be"):
        tool(**options)(add)


def test_a_parameter_that_no_model_could_fill_is_refused():
    def hold(lock: threading.Event): ...

    with pytest.raises(TypeError, match="hold"):
        Function.from_callable(hold)


@pytest.mark.parametrize("kind", [Image, Audio, Video, File])
def test_media_need_a_source(kind):
    with pytest.raises(ValueError, match="needs a url"):
        kind()


@pytest.mark.parametrize(
    ("options", "error", "words"),
    [
        ({"message": 7}, ValueError, "message"),
        ({"retries": -1}, ValueError, "retries"),
        ({"context": {"seen": {1}}}, TypeError, "seen"),
        ({"images": [Image(content=bytes(20_000_001))]}, ValueError, "MAX_MEDIA_BYTES"),
    ],
)
def test_a_bad_argument_of_a_stream_is_named_before_it_is_read(options, error, words):
    with pytest.raises(error, match=words):
        make().run(**{"message": "Hi", **options}, stream=True)


def test_a_repr_holds_no_secrets():
    agent = Agent(name="Ada", model=OpenAIChat(api_key="hunter2"), context={"password": "hunter2"})
    assert repr(agent) == "Agent(name='Ada', model=OpenAIChat(id='gpt-4o'))"


def test_every_public_name_imports():
    assert [name for name in agent_core.__all__ if not hasattr(agent_core, name)] == []


def test_importing_and_running_load_no_heavy_library():
    program = """
import sys
from agent_core import Agent
from agent_core.testing import ScriptedModel
Agent(model=ScriptedModel()).run("Hi")
print(*sorted({"sqlalchemy", "openai", "rich", "celery", "opentelemetry", "limits"} & set(sys.modules)))
"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True).split() == []
