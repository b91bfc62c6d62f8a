"""An answer is refused if the tool can't take it, and otherwise never."""

from datetime import date, datetime, time, timedelta
from decimal import Decimal
from enum import IntEnum, IntFlag
from pathlib import Path
from typing import Annotated, Any, Literal
from uuid import UUID

import pytest
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, StringConstraints

from agent_core import Function, ToolExecution, tool
from agent_core.tools.answer_checks import problems
from agent_core.tools.parameters import parameters_of, with_defaults
from agent_core.tools.signature import BadArguments


class Level(IntEnum):
    low = 1


class Rights(IntFlag):
    read, write, run = 1, 2, 4


class Aliased(BaseModel):
    model_config = ConfigDict(populate_by_name=True)
    a: str = Field(alias="A")


class Line(BaseModel):
    kind: Literal["line"]
    count: int = Field(1, ge=1)


class Fee(BaseModel):
    kind: Literal["fee"]
    cents: int = 500


class Node(BaseModel):
    children: list["Node"] = []


def taking(kind):
    def take(field):
        """Take."""

    take.__annotations__["field"] = kind
    return tool(take)


def problem(kind, value):
    return problems(parameters_of(taking(kind), is_hooked=False), {"field": value}, {}).get("field")


KINDS = [
    *(int, float, bool, str, Decimal, date, datetime, time, timedelta, UUID, Path, Any, Level, Line, Node, dict, list),
    *(int | None, int | str, date | None, list[int], set[int], tuple[int, str], dict[str, float], Literal["S", "M"]),
    *(
        Rights,
        Aliased,
        Annotated[Decimal, Field(multiple_of=Decimal("0.01"))],
        Annotated[float, Field(multiple_of=0.01)],
    ),
    Annotated[str, StringConstraints(strip_whitespace=True, max_length=1)],
    Annotated[int, Field(ge=1, le=7)],
    Annotated[str, Field(max_length=3, pattern=r"^\p{L}+$")],
    Annotated[Line | Fee, Field(discriminator="kind")],
    Annotated[list[int], BeforeValidator(lambda text: str(text).split(","))],
]
VALUES = [
    *(
        None,
        True,
        1,
        7,
        7.0,
        1.5,
        19.99,
        -3,
        "",
        "7",
        " 7 ",
        "007",
        "1.10",
        "1e3",
        "yes",
        "two",
        "S",
        "1, 2",
        "14:30",
        "PT1H",
    ),
    *(
        "2030-01-31",
        "2030-01-31 14:30",
        "2030-01-31T00:00:00",
        "1895961600",
        "2030-01-31T14:30:00+01:00",
        str(UUID(int=7)),
    ),
    *([], [1, 1], ["1", 2], [1, "a"], {}, {"a": "1.5"}, {"kind": "line", "count": "2"}, {"children": [{}]}),
]


@pytest.mark.parametrize("kind", KINDS)
def test_what_the_tool_takes_is_never_refused_except_a_small_number_for_a_date(kind):
    function = taking(kind)
    parameters = parameters_of(function, is_hooked=False)

    def takes(value):
        try:
            return function.signature.validate({"field": value}) is not None
        except BadArguments:
            return False

    refused = [value for value in VALUES if takes(value) and problems(parameters, {"field": value}, {})]
    assert refused == ([1, 7, 7.0, 1.5, 19.99, -3, "7", "007", "1.10"] if kind is datetime else [])


@pytest.mark.parametrize(
    ("kind", "value", "said"),
    [
        (int | None, "two", "field must be a whole number."),
        (int, 1.5, "field must be a whole number."),
        (float, "nan", "field must be a number."),
        (Decimal, "1,5", "field must be a number."),
        (Annotated[float, Field(multiple_of=0.01)], 19.995, "field: 19.995 is not a multiple of 0.01."),
        (str, ["a"], "field must be text."),
        (bool, "perhaps", "field must be yes or no."),
        (Literal["S", "M"], "XL", "field must be one of S, M."),
        (Level | None, 2, "field must be one of 1."),
        (list[int], "1, 2", "field must be a list in JSON, each item a whole number."),
        (list[int] | None, [1, "x"], "field.1 must be a whole number."),
        (date, "0", "field must be a date, such as 2030-01-31."),
        (date | None, 0, "field must be a date, such as 2030-01-31."),
        (date, "2030-02-30", "field must be a date, such as 2030-01-31."),
        (datetime, 0, "field must be a date and time, such as 2030-01-31 14:30."),
        (Annotated[date | None, BeforeValidator(str.strip)], "0", "field must be a date, such as 2030-01-31."),
        (datetime, "20300131", "field must be a date and time, such as 2030-01-31 14:30."),
        (Annotated[int, Field(ge=1)] | None, "0", "field must be a whole number, at least 1."),
        (Annotated[str, Field(max_length=2)] | None, "long", "field: 'long' is too long."),
        (Line, {"kind": "line", "count": 0}, "field.count must be a whole number, at least 1."),
        (Line, {}, "field: 'kind' is a required property."),
        (Node, {"children": [{"children": 3}]}, "field.children.0.children must be a list in JSON."),
    ],
)
def test_a_refusal_says_what_the_field_takes(kind, value, said):
    assert problem(kind, value) == said


def shown(function, **arguments):
    return with_defaults(ToolExecution(tool_args=arguments, parameters=parameters_of(function, is_hooked=False)))


def test_defaults_are_shown_at_any_depth():
    def charge(items: list[Line | Fee], day: date = date(2030, 1, 31), note: str | None = None):
        """Charge."""

    assert shown(tool(charge), items=[{"kind": "fee"}, {"kind": "line"}]) == {
        "items": [{"kind": "fee", "cents": 500}, {"kind": "line", "count": 1}],
        "day": "2030-01-31",
        "note": None,
    }


def test_a_given_schema_shows_the_functions_defaults_but_none_that_it_hides():
    def refund(amount=500.0, api_key="secret"):
        """Refund."""

    assert shown(Function("refund", None, {"properties": {"amount": {"default": 5}}}, refund)) == {"amount": 500.0}


def test_a_field_that_a_given_schema_requires_may_be_left_to_the_functions_default():
    def refund(order, amount=500.0):
        """Refund."""

    function = Function(
        "refund", None, {"properties": {"order": {}, "amount": {}}, "required": ["order", "amount"]}, refund
    )
    assert list(problems(parameters_of(function, is_hooked=False), {}, {})) == ["order"]
