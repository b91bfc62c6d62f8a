"""The schema that a paused call carries, so that a process without the tool can show the call and check an answer."""

from __future__ import annotations

from contextlib import suppress
from decimal import Decimal
from typing import Any

from pydantic import TypeAdapter

from agent_core.models.lenient_json import Json, as_object
from agent_core.models.portable_schema import alternatives, as_one_object, item_schema, portable, required_of, types_of
from agent_core.tools.function import Function
from agent_core.tools.signature import CONVERTS, DECIMAL
from agent_core.values.executions import COMMON_TYPES, ToolExecution, UserInputField
from agent_core.values.shape import as_json

_UNKNOWN_TYPE = {"anyOf": [{"type": "string"}, {}]}


def parameters_of(function: Function, *, is_hooked: bool) -> Json:
    """Any hook may supply an argument or take one away, and one of the tool's own may be there to mend a value."""
    signature = function.signature
    schema = as_one_object(portable(function.schema if function.parameters else signature.schema_for_answers))
    properties = dict(as_object(schema.get("properties")))
    for name in properties.keys() & signature.plain_defaults:  # a given schema may not know of the function's
        with suppress(TypeError):
            properties[name] = properties[name] | {"default": as_json(name, signature.plain_defaults[name])}
    if is_hooked and (function.pre_hook or function.tool_hooks):
        properties = {name: each | {CONVERTS: True} for name, each in properties.items()}
    required = [name for name in required_of(schema) if name not in signature.plain_defaults and not is_hooked]
    schema |= {"properties": properties, "required": required} | ({"additionalProperties": True} if is_hooked else {})
    return dict(as_json("A tool's schema", schema))


def parameters_from(fields: list[UserInputField]) -> Json:
    """The schema of fields of which only the types are known."""
    return {"properties": {field.name: _schema_of(field.field_type) for field in fields}}


def parameters_in(tool: ToolExecution) -> Json:
    """A call that a worker of 0.1.0 has paused carries no schema, so its fields stand in."""
    return tool.parameters or parameters_from(tool.user_input_schema or [])


def _schema_of(kind: Any) -> Json:
    if kind is Decimal:
        return DECIMAL
    return TypeAdapter(kind).json_schema() if kind in COMMON_TYPES.values() else _UNKNOWN_TYPE


def options_for(name: str, parameters: Json) -> list[Json]:
    """The kinds of value that this parameter takes."""
    return list(alternatives(as_object(parameters.get("properties")).get(name), parameters))


def arguments_from(values: Json, parameters: Json) -> Json:
    """The input fields' values as arguments. An empty field is left out, so that its default applies."""
    must_be_none = [name for name in required_of(parameters) if not is_needed(name, parameters)]
    return {name: value for name, value in values.items() if value is not None or name in must_be_none}


def is_needed(name: str, parameters: Json) -> bool:
    """Whether a person must fill in this field, because it has no default and can't be None."""
    may_be_none = any("null" in types_of(each) for each in options_for(name, parameters))
    return name in required_of(parameters) and not may_be_none


def with_defaults(tool: ToolExecution) -> Json:
    """The call's arguments, with the defaults of what the model left out, at any depth."""
    parameters = tool.parameters or {}

    def filled(value: Any, schema: object) -> Any:
        if not isinstance(value, list | dict):
            return value
        fitting = [each for each in alternatives(schema, parameters) if _has_shape(value, each)]
        if len(fitting) != 1:
            return value
        if isinstance(value, list):
            return [filled(item, item_schema(fitting[0], at)) for at, item in enumerate(value)]
        named, others = as_object(fitting[0].get("properties")), fitting[0].get("additionalProperties")
        given = {name: filled(item, named.get(name, others)) for name, item in value.items()}
        left_out = {name: as_object(each) for name, each in named.items() if name not in given}
        return given | {name: each["default"] for name, each in left_out.items() if "default" in each}

    return dict(filled(tool.tool_args or {}, parameters | {"type": "object", "required": []}))


def _has_shape(value: list[Any] | Json, schema: Json) -> bool:
    """Whether the value is of this alternative, going by its kind, its required keys and its tag."""
    if isinstance(value, list):
        return "array" in types_of(schema)
    named = as_object(schema.get("properties"))
    is_tagged = all(as_object(named.get(name)).get("const", item) == item for name, item in value.items())
    return "object" in types_of(schema) and is_tagged and value.keys() >= set(required_of(schema))
