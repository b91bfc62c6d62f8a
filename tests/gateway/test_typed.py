from datetime import date
from decimal import Decimal
from enum import Enum
from typing import Annotated, Any, Literal, Optional

import pytest
from pydantic import BeforeValidator

from agent_core import ToolExecution, UserInputField, tool
from agent_core.tools.parameters import parameters_of
from agent_workers.gateway.user_input import Input, inputs_of


class Size(Enum):
    small = "S"


def input_of(kind):
    def ask(field):
        """Ask."""

    ask.__annotations__["field"] = kind
    return Input(UserInputField(name="field"), parameters_of(tool(ask), is_hooked=False))


@pytest.mark.parametrize(
    ("kind", "text", "value"),
    [
        (Optional[str], "12345", "12345"),  # noqa: UP045
        (None | str, "true", "true"),
        (str, "[1]", "[1]"),
        (Annotated[str, BeforeValidator(str.strip)], "[1]", "[1]"),
        (str, " spaced ", " spaced "),
        (Literal["1", "2"], "1", "1"),
        (Literal[1, 2], "1", 1),
        (Literal[1, "all"], "1", 1),
        (Size, "S", "S"),
        (int | None, " 007 ", 7),
        (int | str, "007", "007"),
        (float, "0", 0.0),
        (Decimal, "1.10", "1.10"),
        (date, " 2030-01-31 ", "2030-01-31"),
        (list[str] | None, '["a"]', ["a"]),
        (list[str] | str, '["a"]', ["a"]),
        (list[int], "[]", []),
        (dict[str, int], '{"a": 1}', {"a": 1}),
        (bool, "yes", True),
        (bool, "no", False),
        (Any, "7", 7),
        (Any, "seven", "seven"),
    ],
)
def test_what_is_typed_gets_the_type_that_the_tool_declares(kind, text, value):
    asked = input_of(kind)

    assert (repr(asked.value_of(text)), asked.problem(value)) == (repr(value), None)


@pytest.mark.parametrize(
    ("kind", "text", "value"),
    [(str | None, "1.10", "1.10"), (list[int], "[1]", [1]), (int, "7", 7), (int | None, "7", "7")],
)
def test_a_field_that_the_first_release_asked_for_is_read_by_its_type(kind, text, value):
    stored = ToolExecution(user_input_schema=[UserInputField(name="field", field_type=kind)]).to_dict()

    assert repr(inputs_of(ToolExecution.from_dict(stored))[0].value_of(text)) == repr(value)
