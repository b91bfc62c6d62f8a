"""Reads a function's signature and docstring as a JSON schema and a validator."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping
from functools import cached_property
from types import SimpleNamespace
from typing import Annotated, Any, get_args, get_type_hints

import docstring_parser
from pydantic import BaseModel, ConfigDict, Field, PydanticUserError, ValidationError, create_model
from pydantic.fields import FieldInfo
from pydantic.json_schema import GenerateJsonSchema

from agent_core.tools.context import Injected
from agent_core.values.shape import explain


class BadArguments(ValueError):
    """The arguments don't fit the tool. Calling again with the same ones is pointless."""


class Signature:
    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function
        self._declared = inspect.signature(function).parameters
        named = [p for p in self._declared.values() if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)]
        hints = {p.name: self._hint(p) for p in named if p.name != "agent"}
        doc = docstring_parser.parse(inspect.getdoc(getattr(function, "func", function)) or "")

        self.description = (doc.description or "").strip() or None
        self.descriptions = {param.arg_name: param.description for param in doc.params}
        self.takes_agent = "agent" in self._declared
        self.injected = {name: kind for name, hint in hints.items() if (kind := _injected_kind(hint))}
        self.types = {name: hint for name, hint in hints.items() if name not in self.injected}
        """The type of each parameter that the model sets."""

    @cached_property
    def schema(self) -> dict[str, Any]:
        schema = self._validator.model_json_schema(schema_generator=_Untitled)
        # Some servers refuse `additionalProperties`. The validator still rejects unknown arguments.
        schema = {key: value for key, value in schema.items() if key not in ("title", "additionalProperties")}
        schema.setdefault("required", [])
        definitions = schema.pop("$defs", {})
        try:
            return dict(_inlined(schema, definitions))
        except _Recursive:
            return schema | {"$defs": definitions}

    @property
    def defaults(self) -> dict[str, Any]:
        """The parameters that the model may leave out, with the values that they then have."""
        found = {name: self._declared[name].default for name in self.types}
        return {name: default for name, default in found.items() if default is not inspect.Parameter.empty}

    def validate(self, arguments: Mapping[str, Any]) -> dict[str, Any]:
        """The arguments, converted to the declared types."""
        given = {name: value for name, value in arguments.items() if name != "agent" and name not in self.injected}
        try:
            parsed = self._validator.model_validate(given)
        except ValidationError as error:
            raise BadArguments(f"Bad arguments: {explain(error)}") from error
        values = {
            name: getattr(parsed, _field_name(index))
            for index, name in enumerate(self.types)
            if name in given or isinstance(self._declared[name].default, FieldInfo)
        }
        return values | (parsed.model_extra or {})

    def call(self, values: dict[str, Any]) -> Any:
        by_position = [p for p in self._declared.values() if p.kind is p.POSITIONAL_ONLY]
        return self._function(*[values.pop(p.name, p.default) for p in by_position], **values)

    @cached_property
    def _validator(self) -> type[BaseModel]:
        takes_any = any(p.kind is p.VAR_KEYWORD for p in self._declared.values())
        config = ConfigDict(extra="allow" if takes_any else "forbid", coerce_numbers_to_str=True)
        fields: dict[str, Any] = {_field_name(index): self._field(name) for index, name in enumerate(self.types)}
        try:
            return create_model("Arguments", __config__=config, **fields)
        except PydanticUserError as error:
            raise TypeError(f"Tool {self._function!r} has a parameter that JSON can't fill: {error.message}") from None

    def _field(self, name: str) -> tuple[Any, Any]:
        hint, default = self.types[name], self._declared[name].default
        described: dict[str, Any] = {"description": text} if (text := self.descriptions.get(name)) else {}
        if default is None and hint is not Any:
            hint = hint | None
        return Annotated[hint, Field(alias=name, **described)], ... if default is inspect.Parameter.empty else default

    def _hint(self, parameter: inspect.Parameter) -> Any:
        # Resolve each hint separately. Resolving them all would fail on an `agent: Agent` whose import is only for type
        # checkers.
        if parameter.annotation is parameter.empty:
            return Any
        module = inspect.getmodule(source := inspect.unwrap(getattr(self._function, "func", self._function)))
        names = getattr(source, "__globals__", vars(module) if module else {})
        holder = SimpleNamespace(__annotations__={"hint": parameter.annotation})
        try:
            return get_type_hints(holder, names, include_extras=True)["hint"]
        except NameError as error:
            raise TypeError(f"The type of {parameter.name!r} in tool {self._function!r} is unknown: {error}") from None


def declared(function: Callable[..., Any], **offered: Any) -> dict[str, Any]:
    """The keyword arguments in `offered` that `function` accepts."""
    try:
        parameters = inspect.signature(function).parameters
    except ValueError:  # some built-ins have no signature
        return {}
    if any(p.kind is p.VAR_KEYWORD for p in parameters.values()):
        return offered
    return {name: value for name, value in offered.items() if name in parameters}


def _field_name(index: int) -> str:
    """The validator's field name for a parameter.

    The real name is only an alias, because Pydantic doesn't allow fields called `json`, `copy` or `_id`.
    """
    return f"slot_{index}"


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
