"""Every parameter must appear in a scenario. Otherwise it could be accepted and then ignored."""

import ast
import inspect
from pathlib import Path

import pytest

from agent_core import Agent, Function, Toolkit


def keywords_given_to(*callees):
    """The keywords that are passed to these callees in the tests that run under every driver."""
    trees = [ast.parse(path.read_text()) for path in Path(__file__).parent.glob("test_*.py")]
    tests = [node for tree in trees for node in tree.body if isinstance(node, ast.FunctionDef)]
    scenarios = [test for test in tests if "drive" in [argument.arg for argument in test.args.args]]
    calls = [node for scenario in scenarios for node in ast.walk(scenario) if isinstance(node, ast.Call)]
    return {keyword.arg for call in calls if ast.unparse(call.func) in callees for keyword in call.keywords}


@pytest.mark.parametrize(
    ("kind", "callees"),
    [(Agent, ["Agent", "make"]), (Function, ["Function", "tool"]), (Toolkit, ["Toolkit", "super().__init__"])],
)
def test_every_parameter_is_named_in_a_scenario(kind, callees):
    assert set(inspect.signature(kind).parameters) - keywords_given_to(*callees) == set()
