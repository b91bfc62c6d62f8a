import inspect
from dataclasses import fields

from agent_core import Agent, Function, OpenAIChat
from docs.generate_reference import PAGE, render


def test_the_reference_is_up_to_date():
    assert PAGE.read_text() == render(), "Run: python docs/generate_reference.py"


def test_the_reference_has_every_parameter_and_every_method_of_an_agent():
    page = render()
    parameters = [field.name for kind in (Agent, Function, OpenAIChat) for field in fields(kind) if field.init]
    methods = [name for name, _ in inspect.getmembers(Agent, inspect.isfunction) if not name.startswith("_")]
    assert [name for name in parameters if f"| `{name}` |" not in page] == []
    assert [name for name in methods if f"### Agent.{name}\n" not in page] == []
