"""Reads a function's signature and docstring as a JSON schema and a validator."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping
from contextlib import suppress
from enum import Enum
from functools import cached_property
from types import GenericAlias, UnionType
from typing import Annotated, Any, Protocol, Union, Unpack, get_args, get_origin

import docstring_parser
from pydantic import BaseModel, ConfigDict, Field, PydanticUserError, TypeAdapter, ValidationError, create_model
from pydantic.fields import FieldInfo
from pydantic.json_schema import GenerateJsonSchema

from agent_core.tools.callables import bound_keywords, doc_of, hint_of, name_of, open_parameters
from agent_core.tools.context import Injected, ToolContext
from agent_core.values.shape import explain

DECIMAL = {"type": "number", "format": "decimal"}
CONVERTS = "x-converts"
"""Marks a schema whose type takes more than the schema says, such as one with a validator that runs first."""


class BadArguments(ValueError):
    """The arguments don't fit the tool. Calling again with the same ones is pointless."""


class Signature:
    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function
        self._declared = open_parameters(function)
        self._others = next((p for p in self._declared.values() if p.kind is p.VAR_KEYWORD), None)
        named = [p for p in self._declared.values() if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)]
        self.takes_agent = any(p.name == "agent" and self._may_be_the_agent(p) for p in named)
        hints = {p.name: self._hint(p) for p in named if not (p.name == "agent" and self.takes_agent)}
        doc = docstring_parser.parse(doc_of(function))

        self.description = (doc.description or "").strip() or None
        self.descriptions = {param.arg_name: param.description for param in doc.params}
        self.bound = bound_keywords(function)
        """What a `partial` has bound. The model can neither see nor set it."""
        self.injected = {name: kind for name, hint in hints.items() if (kind := _injected_kind(hint))}
        self.types = {name: hint for name, hint in hints.items() if name not in self.injected}
        """The type of each parameter that the model sets."""

    @property
    def takes_others(self) -> bool:
        return self._others is not None

    @property
    def takes_context(self) -> bool:
        return ToolContext in self.injected.values()

    @cached_property
    def schema(self) -> dict[str, Any]:
        return schema_of(self._validator)

    @cached_property
    def schema_for_answers(self) -> dict[str, Any]:
        return schema_of(self._validator, _ForAnswers) | {"additionalProperties": self.takes_others}

    @property
    def plain_defaults(self) -> dict[str, Any]:
        return {name: default for name, default in self.defaults.items() if not isinstance(default, FieldInfo)}

    @property
    def defaults(self) -> dict[str, Any]:
        """The parameters that the model may leave out, with the values that they then have."""
        found = {name: self._declared[name].default for name in self.types}
        return {name: default for name, default in found.items() if default is not inspect.Parameter.empty}

    def validate(self, arguments: Mapping[str, Any]) -> dict[str, Any]:
        """The arguments, converted to the declared types."""
        if fixed := next((name for name in arguments if name in self.bound), None):
            raise BadArguments(f"Bad arguments: {fixed}: Extra inputs are not permitted")
        ours = {*self.injected, *(["agent"] if self.takes_agent else ())}
        given = {name: value for name, value in arguments.items() if name not in ours}
        try:
            parsed = self._validator.model_validate(given)
            others = self._others_validator.validate_python(parsed.model_extra) if parsed.model_extra else {}
        except ValidationError as error:
            raise BadArguments(f"Bad arguments: {explain(error)}") from error
        values = {
            name: getattr(parsed, _field_name(index))
            for index, name in enumerate(self.types)
            if name in given or isinstance(self._declared[name].default, FieldInfo)
        }
        return values | others

    def call(self, values: dict[str, Any]) -> Any:
        by_position = [p for p in self._declared.values() if p.kind is p.POSITIONAL_ONLY]
        return self._function(*[values.pop(p.name, p.default) for p in by_position], **values)

    @cached_property
    def _validator(self) -> type[BaseModel]:
        config = ConfigDict(extra="allow" if self._others else "forbid", coerce_numbers_to_str=True)
        fields: dict[str, Any] = {_field_name(index): self._field(name) for index, name in enumerate(self.types)}
        try:
            return create_model("Arguments", __config__=config, **fields)
        except PydanticUserError as error:
            raise TypeError(f"Tool {self._name} has a parameter that JSON can't fill: {error.message}") from None

    @cached_property
    def _others_validator(self) -> TypeAdapter[dict[str, Any]]:
        """For `**others`. A type that JSON can't fill or that is unknown, such as an `Unpack`, isn't checked."""
        with suppress(TypeError, PydanticUserError):
            if self._others and get_origin(hint := self._hint(self._others)) is not Unpack:
                kind: Any = GenericAlias(dict, (str, hint))
                return TypeAdapter(kind, config=ConfigDict(coerce_numbers_to_str=True))
        return TypeAdapter(dict[str, Any])

    @property
    def _name(self) -> str:
        return repr(name_of(self._function))

    def _may_be_the_agent(self, parameter: inspect.Parameter) -> bool:
        """False if the annotation rules an agent out, as `agent: str` does. The model then sets the parameter."""
        try:
            return _admits_an_agent(self._hint(parameter))
        except TypeError:  # the class is imported only for type checkers
            return True

    def _field(self, name: str) -> tuple[Any, Any]:
        hint, default = self.types[name], self._declared[name].default
        described: dict[str, Any] = {"description": text} if (text := self.descriptions.get(name)) else {}
        if default is None and hint is not Any:
            hint = hint | None
        return Annotated[hint, Field(alias=name, **described)], ... if default is inspect.Parameter.empty else default

    def _hint(self, parameter: inspect.Parameter) -> Any:
        try:
            return hint_of(self._function, parameter)
        except NameError as error:
            raise TypeError(f"The type of {parameter.name!r} in tool {self._name} is unknown: {error}") from None


def schema_of(model: type[BaseModel], generator: type[GenerateJsonSchema] | None = None) -> dict[str, Any]:
    """The model's fields as a tool's parameters."""
    schema = model.model_json_schema(schema_generator=generator or _Untitled)
    # Some servers refuse `additionalProperties`. The validator still rejects unknown arguments.
    schema = {key: value for key, value in schema.items() if key not in ("title", "additionalProperties")}
    schema.setdefault("required", [])
    definitions = schema.pop("$defs", {})
    try:
        return dict(_inlined(schema, definitions))
    except _Recursive:
        return schema | {"$defs": definitions}


def _field_name(index: int) -> str:
    """The validator's field name for a parameter.

    The real name is only an alias, because Pydantic doesn't allow fields called `json`, `copy` or `_id`.
    """
    return f"slot_{index}"


def _admits_an_agent(hint: Any) -> bool:
    if get_origin(hint) is Annotated:
        return _admits_an_agent(get_args(hint)[0])
    if get_origin(hint) in (Union, UnionType):
        return any(map(_admits_an_agent, get_args(hint)))
    if not isinstance(hint, type):
        return get_origin(hint) is None  # a type variable or an alias, as opposed to a `Literal` or a `list[str]`
    # `Agent` lies above this module, so its base class is known by name. A ported tool may still name Agno's class.
    is_agent = any(base.__module__ in ("agent_core.definition.fields", "agno.agent.agent") for base in hint.__mro__)
    return is_agent or hint in (Any, object) or Protocol in hint.__bases__


def _injected_kind(hint: Any) -> type[Injected] | None:
    candidates = (hint, *get_args(hint))
    return next((kind for kind in candidates if isinstance(kind, type) and Injected in kind.__mro__), None)


class _Recursive(Exception):
    """A type contains itself, so only a `$ref` can describe it."""


def _inlined(node: Any, definitions: dict[str, Any], within: tuple[str, ...] = ()) -> Any:
    """A copy of the schema with each `$ref` written out.

    Some servers refuse references, and small models misread them.
    """
    if isinstance(node, list):
        return [_inlined(item, definitions, within) for item in node]
    if not isinstance(node, dict):
        return node
    written = {key: _inlined(value, definitions, within) for key, value in node.items()}
    if "oneOf" in written:
        written.pop("discriminator", None)  # it refers to `$defs`, which we drop
    name = str(node.get("$ref")).removeprefix("#/$defs/")
    if name not in definitions:
        return written
    if name in within:
        raise _Recursive
    del written["$ref"]
    return _inlined(definitions[name], definitions, (*within, name)) | written


class _Untitled(GenerateJsonSchema):
    """Leaves out the titles of fields, which only repeat their names and cost tokens."""

    ignored_warning_kinds = {"skipped-choice", "non-serializable-default"}

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False


class _ForAnswers(_Untitled):
    def decimal_schema(self, schema: Any) -> dict[str, Any]:
        """Pydantic's says "a number or any text"."""
        return dict(super().decimal_schema(schema)["anyOf"][0]) | DECIMAL

    def generate_inner(self, schema: Any) -> dict[str, Any]:
        written = super().generate_inner(schema)
        return written | {CONVERTS: True} if _takes_more(schema) else written


def _takes_more(schema: Any) -> bool:
    """Whether this part of Pydantic's core schema takes values that its JSON Schema refuses."""
    if schema["type"] == "enum":  # a `Flag` has a `_missing_` too
        return any("_missing_" in vars(kind) for kind in schema["cls"].__mro__ if kind is not Enum)
    if schema["type"] == "str":
        return bool(schema.get("strip_whitespace"))
    is_lenient = any(
        map(schema.get("config", {}).get, ("validate_by_name", "populate_by_name", "str_strip_whitespace"))
    )
    return is_lenient or schema["type"] in ("function-before", "function-wrap")
