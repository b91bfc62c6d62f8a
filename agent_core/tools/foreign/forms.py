"""Agno's `get_user_input`: a pause whose fields the model chooses, where other pauses ask for a tool's parameters."""

from __future__ import annotations

import json
from typing import Any

from pydantic import Field, ValidationError

from agent_core.tools.signature import BadArguments, schema_of
from agent_core.values.executions import UserInputField
from agent_core.values.shape import Shape, explain


class _Question(Shape):
    field_name: str = Field(min_length=1)
    field_type: str = Field("str", description="str, int, float, bool, list or dict")
    field_description: str | None = None


class _Form(Shape):
    user_input_fields: list[_Question] = Field(min_length=1)


def parameters() -> dict[str, Any]:
    return schema_of(_Form)


def fields_of(arguments: dict[str, Any]) -> list[UserInputField]:
    try:
        questions = _Form.model_validate(arguments).user_input_fields
    except ValidationError as error:
        raise BadArguments(f"Bad arguments: {explain(error)}") from None
    return [
        UserInputField(name=each.field_name, field_type=each.field_type, description=each.field_description)
        for each in questions
    ]


def answers(**given: Any) -> str:
    return f"The user answered: {json.dumps(given, ensure_ascii=False)}"
