"""A field of a paused call as a person meets it, on a page or at a terminal: what to type, and what the text means."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any

from pydantic_core import from_json

from agent_core import ToolExecution, UserInputField
from agent_core.models.lenient_json import Json, as_object
from agent_core.models.portable_schema import types_of
from agent_core.tools.answer_checks import converted, problems, wanted
from agent_core.tools.parameters import is_needed, options_for, parameters_in


@dataclass
class Input:
    field: UserInputField
    parameters: Json

    @property
    def schema(self) -> Json:
        return as_object(as_object(self.parameters.get("properties")).get(self.field.name))

    @cached_property
    def options(self) -> list[Json]:
        """The kinds of value that it takes, apart from None."""
        return [each for each in options_for(self.field.name, self.parameters) if types_of(each) != ["null"]]

    @property
    def hint(self) -> str:
        return wanted(self.schema, self.parameters)

    @property
    def is_required(self) -> bool:
        return is_needed(self.field.name, self.parameters)

    @property
    def default(self) -> Any:
        return self.schema.get("default")

    def value_of(self, text: str) -> Any:
        """The first reading of the text that the field takes. If there is none, the check will refuse the result."""
        decoded = json_in(text)
        is_only_text = all(types_of(each) == ["string"] for each in self.options)
        nested = [each for each in decoded if isinstance(each, list | dict) and not is_only_text]
        # Text comes before numbers, so that "007" and a `Decimal`'s "1.10" keep their digits.
        as_text = [text for each in self.options if "string" in types_of(each) or each.get("format") == "decimal"]
        simple = [value for each in self.options if (value := converted(text.strip(), each)) != text.strip()]
        readings = [*nested, *as_text, *simple, *decoded, text, text.strip()]
        return next((each for each in readings if self.problem(each) is None), nested[0] if nested else text)

    def problem(self, value: Any) -> str | None:
        return problems(self.parameters, {self.field.name: value}, {}).get(self.field.name)


def inputs_of(tool: ToolExecution) -> list[Input]:
    parameters = parameters_in(tool)
    return [Input(field, parameters) for field in tool.user_input_schema or ()]


def json_in(text: str) -> list[Any]:
    """The value that the text spells as JSON, if it spells one."""
    try:
        return [from_json(text, allow_inf_nan=False)]
    except ValueError:
        return []
