"""JSON Schemas in the strict form, which a provider can enforce while it generates."""

from __future__ import annotations

from functools import lru_cache
from typing import Any

from pydantic import BaseModel

from agent_core.models.lenient_json import Json, as_object
from agent_core.models.portable_schema import portable, portable_name, resolve, types_of

_WRAPPED = "root"
_ENFORCEABLE_FORMATS = {"date-time", "time", "date", "duration", "email", "hostname", "ipv4", "ipv6", "uuid"}
_UNENFORCEABLE = {
    *("allOf", "not", "if", "dependentRequired", "dependentSchemas"),
    *("patternProperties", "propertyNames", "prefixItems", "contains"),
}
# Strict mode refuses these, and Pydantic applies them to the reply anyway.
_LEFT_TO_VALIDATION = {"default", "discriminator", "uniqueItems"}


class _NotStrict(Exception):
    pass


def strict_schema(schema: dict[str, Any]) -> dict[str, Any] | None:
    """A copy with every object closed and every property required, or None if that would change its meaning."""
    try:
        top = _resolve(schema["$ref"], schema) | _without_keys(schema, "$ref") if "$ref" in schema else schema
        return _strict(top, schema, ()) if top.get("type") == "object" else None
    except _NotStrict:
        return None


@lru_cache(maxsize=256)
def response_format(cls: type[BaseModel], *, may_wrap: bool = True) -> dict[str, Any]:
    """The Chat Completions `response_format` that asks for a `cls`. It is shared: don't change it."""
    schema = portable(cls.model_json_schema())
    if may_wrap and _needs_wrapping(cls):
        definitions = {"$defs": schema.pop("$defs")} if "$defs" in schema else {}
        schema = {"type": "object", "properties": {_WRAPPED: schema}, "required": [_WRAPPED], **definitions}
    strict = strict_schema(schema)
    name = portable_name(cls.__name__)
    return {"type": "json_schema", "json_schema": {"name": name, "schema": strict or schema, "strict": bool(strict)}}


def wanted_by(form: Json | None) -> Json:
    """The `name`, `schema` and `strict` of a `response_format`. It is empty for one that has no schema."""
    return as_object(as_object(form).get("json_schema"))


def unwrapped(value: Any, cls: type[BaseModel]) -> Any:
    """The answer inside the object that `response_format` has asked for. A server that ignores schemas sends none."""
    is_wrapped = isinstance(value, dict) and list(value) == [_WRAPPED] and _needs_wrapping(cls)
    return value[_WRAPPED] if is_wrapped else value


@lru_cache(maxsize=256)
def _needs_wrapping(cls: type[BaseModel]) -> bool:
    """Providers want an object at the top, and a `RootModel` may be a list or a union."""
    schema = cls.model_json_schema()
    return (resolve(schema.get("$ref", "#"), schema) or {}).get("type") != "object"


def _strict(schema: object, root: dict[str, Any], inlining: tuple[str, ...]) -> dict[str, Any]:
    if not isinstance(schema, dict):
        raise _NotStrict
    node = _without_keys(schema, *_LEFT_TO_VALIDATION)
    if len(node.get("allOf", ())) == 1:
        return _strict(node["allOf"][0] | _without_keys(node, "allOf"), root, inlining)
    if "$ref" in node:
        ref = node["$ref"]
        target = _resolve(ref, root)
        # Strict mode allows no other keys beside a `$ref`, so its target is inlined. A recursive reference can't be
        # inlined, and loses those keys instead.
        if len(node) == 1 or ref in inlining:
            return {"$ref": ref}
        return _strict(
            _without_keys(target, "$defs", "definitions") | _without_keys(node, "$ref"), root, (*inlining, ref)
        )

    if "oneOf" in node:
        node["anyOf"] = node.pop("oneOf")
    if node.keys() & _UNENFORCEABLE or not node.keys() & {"type", "anyOf", "enum", "const"}:
        raise _NotStrict
    if node.get("format") not in _ENFORCEABLE_FORMATS:
        node.pop("format", None)

    if "object" in types_of(node):
        if "properties" not in node or node.get("additionalProperties", False) is not False:
            raise _NotStrict
        node |= {"required": list(node["properties"]), "additionalProperties": False}
    if "array" in types_of(node):
        node["items"] = _strict(node.get("items"), root, inlining)
    if "anyOf" in node:
        node["anyOf"] = [_strict(option, root, inlining) for option in node["anyOf"]]
    for group in node.keys() & {"properties", "$defs", "definitions"}:
        node[group] = {name: _strict(child, root, inlining) for name, child in node[group].items()}
    return node


def _resolve(ref: str, root: dict[str, Any]) -> dict[str, Any]:
    if (node := resolve(ref, root)) is None:
        raise _NotStrict
    return node


def _without_keys(node: dict[str, Any], *keys: str) -> dict[str, Any]:
    return {key: value for key, value in node.items() if key not in keys}
