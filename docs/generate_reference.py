"""Writes reference.md from the fields, signatures and docstrings in the source: python docs/generate_reference.py"""

from __future__ import annotations

import ast
import inspect
import re
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import get_type_hints, is_typeddict

import docstring_parser
from rich.console import Console

import agent_core
from agent_core.definition.fields import Definition
from agent_core.local.methods import RunMethods
from agent_core.local.print_options import ChatOptions
from agent_core.models.hosted import HostedModel
from agent_core.models.openai_base import OpenAIModel
from agent_core.models.sdk_model import SdkModel
from agent_core.tools.child_runs import ChildOptions
from agent_core.workflows import WorkflowOptions
from agent_workers import celery_tool
from agent_workers.testing import EmbeddedClient

PAGE = Path(__file__).with_name("reference.md")

OPENING = """\
# Reference

Generated from the source by `python docs/generate_reference.py`. Import these names from `agent_core`, except
`celery_tool`, which is in `agent_workers`. `HostedModel`, `OpenAIModel` and `SdkModel` are only base classes, the two
`Options` list keywords, and `embedded()` gives an `EmbeddedClient`. A class also has the parameters of the class that
it extends. A `Duration` is seconds or a `timedelta`.
"""

CLASSES: list[type] = [
    agent_core.Agent,
    agent_core.Compaction,
    agent_core.Function,
    agent_core.Toolkit,
    agent_core.MCPTools,
    agent_core.ToolContext,
    agent_core.RunContext,
    ChildOptions,
    agent_core.StepFailed,
    agent_core.Model,
    HostedModel,
    OpenAIModel,
    agent_core.OpenAIChat,
    agent_core.OpenAILike,
    agent_core.AzureOpenAI,
    agent_core.OpenAIResponses,
    SdkModel,
    agent_core.Claude,
    agent_core.Gemini,
    agent_core.Price,
    agent_core.Memory,
    EmbeddedClient,
]

FUNCTIONS: list[Callable[..., object]] = [celery_tool, agent_core.workflow, agent_core.pprint_run_response]

WITH_METHODS = {agent_core.Agent, agent_core.ToolContext, agent_core.Model, EmbeddedClient}
"""The other classes' methods are for the runtime, or are in a guide."""

WIDTH = 100


def render() -> str:
    sections = [*map(section, CLASSES), *map(function_section, FUNCTIONS), section(WorkflowOptions)]
    return "\n\n".join([OPENING.strip(), *(part for parts in sections for part in parts if part)]) + "\n"


def function_section(function: Callable[..., object]) -> Iterator[str]:
    [node] = ast.parse(inspect.getsource(function)).body
    assert isinstance(node, ast.FunctionDef)
    yield from (f"## {node.name}", signature(node, node.name), ast.get_docstring(node) or "")


def section(kind: type) -> Iterator[str]:
    source = inspect.getsource(kind)
    [node] = ast.parse(source).body
    assert isinstance(node, ast.ClassDef)
    doc = docstring_parser.parse(ast.get_docstring(node) or "")

    yield f"## {kind.__name__}"
    yield from (f"Extends [{base.__name__}](#{base.__name__.lower()})." for base in kind.__bases__ if base in CLASSES)
    yield (doc.description or "").strip()
    declared = inspect.getsource(Definition) if kind is agent_core.Agent else source
    for topic, rows in fields(declared).items():
        yield topic and f"### {topic}"
        head = ("Name", "Type") if is_typeddict(kind) else ("Name", "Type", "Default", "Meaning")
        yield table(head, [row[: len(head)] for row in rows])
    functions = methods(kind)
    if kind is not EmbeddedClient:
        yield from (signature(each, kind.__name__) for each in functions if each.name == "__init__")
    yield table(("Name", "Meaning"), [(code(each.arg_name), each.description or "") for each in doc.params])
    if kind is agent_core.Agent:
        functions = [*methods(RunMethods), *functions]
    for method in functions if kind in WITH_METHODS else ():
        if not method.name.startswith("_") and (text := ast.get_docstring(method)):
            yield f"### {kind.__name__}.{method.name}"
            yield signature(method, method.name, is_agents=kind is agent_core.Agent)
            yield text


def methods(kind: type) -> list[ast.FunctionDef | ast.AsyncFunctionDef]:
    [node] = ast.parse(inspect.getsource(kind)).body
    assert isinstance(node, ast.ClassDef)
    return [each for each in node.body if isinstance(each, ast.FunctionDef | ast.AsyncFunctionDef)]


def keywords(method: str) -> Iterator[str]:
    """Those that one of `Agent`'s methods takes as `**options`."""
    function = getattr(agent_core.Agent, method)
    hints = get_type_hints(ChatOptions, localns={"Console": Console})
    for name, parameter in inspect.signature(function).parameters.items():
        if name in hints:
            hint = inspect.formatannotation(hints[name])
            hint = re.sub(r"Optional\[(.*)\]", r"\1 | None", re.sub(r"\w+\.", "", hint))
            yield f"{name}: {hint} = {parameter.default}"


def fields(source: str) -> dict[str, list[tuple[str, ...]]]:
    """Table rows by topic. A comment above a field opens a topic, and the string below it is its meaning."""
    [node], lines = ast.parse(source).body, source.splitlines()
    assert isinstance(node, ast.ClassDef)
    topics: dict[str, list[tuple[str, ...]]] = {}
    topic = ""
    for field, below in zip(node.body, [*node.body[1:], None], strict=True):
        if not isinstance(field, ast.AnnAssign):
            continue
        if comment := re.match(r"\s*# ([^:]+)", lines[field.lineno - 2]):
            topic = comment[1]
        name, hint = ast.unparse(field.target), ast.unparse(field.annotation)
        default = ast.unparse(field.value) if field.value else ""
        if name.startswith("_") or hint.startswith("ClassVar") or "init=False" in default:
            continue
        if "Definition" in hint:  # `Agent` narrows these
            hint = agent_core.Agent.__annotations__[name]
        if hint == "_Key":  # a descriptor that holds text
            hint, default = "str", "''"
        default = re.sub(r"field\(default_factory=(\w+).*", r"\1()", default)
        default = default.replace("NOT_GIVEN", "None")
        meaning = ast.literal_eval(below.value) if isinstance(below, ast.Expr) else ""
        topics.setdefault(topic, []).append((code(name), code(hint), code(default) or "required", meaning))
    return topics


def signature(function: ast.FunctionDef | ast.AsyncFunctionDef, name: str, *, is_agents: bool = False) -> str:
    """As text, not Python: the tests run every Python block in the manual."""
    result = f" -> {ast.unparse(function.returns)}" if function.returns and function.name != "__init__" else ""
    if any(ast.unparse(decorator) in ("property", "assignable_property") for decorator in function.decorator_list):
        return f"```text\n{name}{result.replace(' ->', ':')}\n```"
    opening = f"async {name}" if isinstance(function, ast.AsyncFunctionDef) else name
    parameters = re.split(r", (?=[*/]|\w+:)", ast.unparse(function.args).replace("=", " = "))
    parameters = [each for each in parameters if each not in ("self", "cls")]
    if parameters and parameters[-1].startswith("**options: Unpack") and is_agents:
        parameters[-1:] = keywords(name)
    text = f"{opening}({', '.join(parameters)}){result}"
    if len(text) > WIDTH:
        text = "\n".join([f"{opening}(", *(f"    {each}," for each in parameters), f"){result}"])
    return f"```text\n{text}\n```"


def table(head: tuple[str, ...], rows: list[tuple[str, ...]]) -> str:
    def line(cells: Iterable[str]) -> str:
        return "| " + " | ".join(" ".join(cell.split()).replace("|", r"\|") for cell in cells) + " |"

    return "\n".join([line(head), "|---" * len(head) + "|", *map(line, rows)]) if rows else ""


def code(text: str) -> str:
    return text and f"`{text}`"


if __name__ == "__main__":
    PAGE.write_text(render())
