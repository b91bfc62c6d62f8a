"""A tool's schema and its arguments: what a model is offered, and what the function is handed."""

import functools
import json
import math
from datetime import date
from decimal import Decimal
from enum import Enum
from functools import partial
from typing import Annotated, Any, Literal, Optional

import jsonschema
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import BaseModel, BeforeValidator, TypeAdapter, create_model

from agent_core import Agent, Function, ToolCall, tool
from agent_core.models.schema import response_format
from agent_core.testing import call
from agent_core.tools.arguments import read_arguments
from agent_core.values.limits import DEFAULT_LIMITS
from tests.scenarios.scripts import make, sent

SECRET = "t0ps3cret"


class Size(Enum):
    small = 1
    large = 2


class Box(BaseModel):
    label: str
    sides: tuple[int, float] = (1, 0.5)


def taking(kind, default=...):
    def take(value):
        return value

    take.__annotations__, take.__defaults__ = {"value": kind}, None if default is ... else (default,)
    return Function.from_callable(take)


def handed(function, text):
    return function.signature.validate(read_arguments(text, function, DEFAULT_LIMITS))


def assert_portable(schema):
    def check(node):
        if isinstance(node, dict) and "array" in str(node.get("type")):
            assert isinstance(node["items"], dict)
        for child in node.values() if isinstance(node, dict) else node if isinstance(node, list) else ():
            check(child)

    check(json.loads(json.dumps(schema, allow_nan=False)))
    assert schema["type"] == "object"
    assert not schema.keys() & {"anyOf", "oneOf", "allOf", "enum", "not", "$ref"}
    assert set(schema.get("required", ())) <= set(schema["properties"])


def typed(kind, values):
    return st.just((kind, values))


def containing(inner):
    return st.one_of(
        inner.map(lambda a: (list[a[0]], st.lists(a[1], max_size=3))),
        inner.map(lambda a: (tuple[a[0], ...], st.lists(a[1], max_size=3).map(tuple))),
        inner.map(lambda a: (dict[str, a[0]], st.dictionaries(st.sampled_from(["a", "input", ""]), a[1]))),
        inner.map(lambda a: (Optional[a[0]], st.none() | a[1])),  # noqa: UP045
        st.tuples(inner, inner).map(lambda ab: (tuple[ab[0][0], ab[1][0]], st.tuples(ab[0][1], ab[1][1]))),
    )


TEXTS = st.sampled_from(["", " a ", "null", "true", "7", "1.10", '["a"]', "{}", "a, b"])
KINDS = st.recursive(
    typed(str, TEXTS)
    | typed(int, st.integers())
    | typed(float, st.floats(allow_nan=False, allow_infinity=False))
    | typed(bool, st.booleans())
    | typed(date, st.dates())
    | typed(Size, st.sampled_from(Size))
    | typed(Literal["on", "off"], st.sampled_from(["on", "off"]))
    | typed(Box, st.builds(Box, label=TEXTS)),
    containing,
    max_leaves=4,
)


@settings(derandomize=True, max_examples=120, deadline=None, database=None)
@given(KINDS, st.data())
def test_any_signature_gives_a_portable_schema_and_gets_its_values_however_they_are_quoted(kind_and_values, data):
    kind, values = kind_and_values
    function, value = taking(kind), data.draw(values)
    schema, written = function.definition["function"]["parameters"], TypeAdapter(kind).dump_python(value, mode="json")
    assert_portable(schema)
    jsonschema.validate({"value": written}, schema)

    def quoted(part):
        if isinstance(part, list | dict):
            part = [*map(quoted, part)] if isinstance(part, list) else {key: quoted(part[key]) for key in part}
        return json.dumps(part) if not isinstance(part, str | None) and data.draw(st.booleans()) else part

    for spelt in (written, quoted(written)):
        assert repr(handed(function, json.dumps({"value": spelt}))) == repr({"value": value})


@pytest.mark.parametrize(
    ("kind", "written", "meant"),
    [
        (list[str], '"red"', ["red"]),
        (list[str], '"New York"', ["New York"]),
        (list[int], "7", [7]),
        (bool | str, "1", True),
        (date | None, '"null"', None),
        (Decimal, "12345678901234567.89", Decimal("12345678901234567.89")),
        (list[str], """ "['a', 'b']" """, ["a", "b"]),
        (dict[str, bool], """ "{'a': True}" """, {"a": True}),
        (int | None, '"null"', None),
        (list[str] | None, '"None"', None),
        (str | None, '"null"', "null"),
        (list[str] | str, '"[1]"', "[1]"),
        (Any, '"[1]"', "[1]"),
        (str, "1.10", "1.10"),
        (Literal[1, 2], '"2"', 2),
        (Literal["1", "2"], "2", "2"),
        (Literal["celsius"], '"Celsius "', "celsius"),
        (Box, '{"Label": 7, "sides": null}', Box(label="7")),
        (Annotated[list[str], BeforeValidator(lambda text: text.split("+"))], '"a+b"', ["a", "b"]),
    ],
)
def test_a_value_with_one_reading_is_taken(kind, written, meant):
    assert handed(taking(kind), f'{{"value": {written}}}') == {"value": meant}


@pytest.mark.parametrize(
    ("kind", "written"),
    [
        (list[str], "red, blue"),
        (list[str], '["red"'),
        (list[list[int]], [1, 2]),
        (Literal["MB", "Mb"], "mb"),
        (list[str], "{}"),
        (dict[str, str], {"email": None}),
        (int, "1,000"),
        (int, 1.5),
        (int, None),
        (str, ["a"]),
    ],
)
def test_a_value_with_two_readings_or_none_is_refused(kind, written):
    with pytest.raises(ValueError, match="Bad arguments: value"):
        handed(taking(kind), json.dumps({"value": written}))


@pytest.mark.parametrize(
    "text",
    [
        '"{\\"value\\": 1}"',
        '{"arguments": {"value": 1}}',
        '{"Value": 1}',
        "{'value': 1}",
        '```json\n{"value": 1}\n```',
        '{"input": "{\\"value\\": 1}"}',
    ],
)
def test_the_arguments_as_a_whole_may_be_quoted_or_wrapped(text):
    assert handed(taking(int), text) == {"value": 1}


@pytest.mark.parametrize("text", ['{"value": null}', '{"value": ""}', '{"value": "null"}', "[]", "null", '{"": {}}'])
def test_a_blank_leaves_the_default_in_force(text):
    assert handed(taking(int, 5), text) == {}


def test_other_keywords_get_their_declared_type_and_keep_their_names():
    def count(**amounts: int):
        return amounts

    assert handed(Function.from_callable(count), '{"agent": "2"}') == {"agent": 2}
    with pytest.raises(ValueError, match="input"):
        handed(Function.from_callable(count), '{"input": {"a": 1}}')


def fetch(account: str, currency: str, token: str = "", **more) -> str:
    """Fetch a balance."""
    return f"{account} {currency} {token == SECRET}"


def logged(function):
    return functools.wraps(function)(lambda *args, **kwargs: function(*args, **kwargs))


BOUND = partial(fetch, "mine", token=SECRET)
WITH_SCHEMA = {"type": "object", "properties": {"currency": {}, "token": {}}, "required": ["currency", "token"]}


@pytest.mark.parametrize(
    "bound",
    [
        BOUND,
        tool(logged(BOUND), name="fetch"),
        functools.update_wrapper(partial(fetch, "mine", token=SECRET), fetch),
        partial(partial(fetch, token=SECRET), account="mine"),
        partial(tool(fetch), "mine", token=SECRET),
        Function("fetch", parameters=WITH_SCHEMA, entrypoint=BOUND),
    ],
)
def test_what_a_partial_binds_is_hidden_and_fixed(bound):
    agent = make([call("fetch", currency="EUR", token="theirs"), call("fetch", currency="EUR")], "ok", tools=[bound])
    forged, honest = agent.run("Hi").tools
    definition = sent(agent).tools["fetch"]
    assert (list(definition["parameters"]["properties"]), definition["description"]) == (["currency"], fetch.__doc__)
    assert SECRET not in repr(agent.model.requests)
    assert (forged.tool_call_error, honest.result) == (True, "mine EUR True")


def test_a_partial_of_a_tool_keeps_its_approval_whose_condition_sees_what_is_bound():
    guarded = partial(tool(requires_confirmation=lambda token: token == SECRET)(fetch), token=SECRET)
    assert make(call("fetch", account="a", currency="EUR"), tools=[guarded]).run("Hi").is_paused


def test_an_error_about_a_partial_does_not_show_what_it_binds():
    def send(to: type(iter("")), token: str): ...

    with pytest.raises(TypeError, match="'send'") as caught:
        Agent(tools=[partial(send, token=SECRET)])
    assert SECRET not in str(caught.value)


@pytest.mark.parametrize(
    "kind", [str, str | None, Literal["desk"], Annotated[str, "Who"], Agent, Agent | None, Any, "Gone"]
)
def test_a_parameter_called_agent_gets_the_type_that_it_declares(kind):
    def assign(agent):
        return type(agent).__name__

    assign.__annotations__ = {"agent": kind}
    agent = make(call("assign", agent="desk"), "ok", tools=[assign])
    is_ours = kind in (Agent, Agent | None, Any, "Gone")
    assert agent.run("Hi").tools[0].result == ("Agent" if is_ours else "str")
    assert list(sent(agent).tools["assign"]["parameters"]["properties"]) == ([] if is_ours else ["agent"])


BY_ID = {"properties": {"kind": {"const": "id"}, "id": {"type": "integer"}}, "required": ["kind", "id"]}
BY_TAGS = {"properties": {"kind": {"const": "tags"}, "tags": {"type": ["array", "null"]}}, "required": ["kind"]}


@pytest.mark.parametrize(
    ("schema", "required"),
    [
        ({"anyOf": [BY_ID, BY_TAGS]}, ["kind"]),
        ({"oneOf": [{"$ref": "#/$defs/A"}, BY_TAGS, {"type": "null"}], "$defs": {"A": BY_ID}}, ["kind"]),
        ({"allOf": [BY_ID, BY_TAGS]}, ["kind", "id"]),
        ({"$ref": "#/definitions/A", "definitions": {"A": {"anyOf": [BY_ID, BY_TAGS]}}}, ["kind"]),
        ({"properties": {"kind": True, "id": {"default": math.inf}, "tags": {"type": "array", "items": [{}]}}}, None),
    ],
)
def test_a_given_schema_is_sent_as_one_object_that_takes_the_same_calls(schema, required):
    offered = Function("find", parameters=schema).definition["function"]["parameters"]
    assert_portable(offered)
    assert (list(offered["properties"]), offered.get("required")) == (["kind", "id", "tags"], required)
    jsonschema.validate({"kind": "id", "id": 1, "tags": ["a"]}, offered)


def test_a_response_models_arrays_have_items_too():
    assert_portable(response_format(create_model("Span", lines=(tuple[int, str], ...)))["json_schema"]["schema"])


def test_a_tool_with_only_a_schema_is_checked_against_it_before_a_pause():
    find = Function("find", parameters={"anyOf": [BY_ID, BY_TAGS]}, external_execution=True)
    calls = [call("find", kind="id"), call("find", kind="id", id="x"), ToolCall("find", '{"kind": "id", "id": "7"}')]
    response = make(calls, tools=[find]).run("Hi")
    assert [each.tool_call_error for each in response.tools] == [True, True, None]
    assert response.tools[2].tool_args == {"kind": "id", "id": 7}


def test_a_call_pauses_if_a_hook_may_supply_what_it_lacks():
    pay = tool(fetch, requires_confirmation=True, pre_hook=lambda fc: fc.arguments.update(account="mine"))
    agent = make(call("fetch", currency="EUR"), "ok", tools=[pay])
    agent.run("Hi").tools[0].confirmed = True
    assert agent.continue_run().tools[0].result == "mine EUR False"
