"""JSON Schemas in a form that every provider takes. One refused schema fails each request of its agent.

The form may allow more than the original does. Arguments and answers are still checked against the original.
"""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator
from graphlib import CycleError, TopologicalSorter
from typing import Any

from agent_core.models.lenient_json import Json, as_object
from agent_core.values.shape import is_json

LONGEST_TOOL_NAME = 64

_COMBINATIONS = ("anyOf", "oneOf", "allOf")
_NOT_AT_THE_TOP = (*_COMBINATIONS, "enum", "const", "not", "if", "then", "else")
_HOLD_ONE = ("items", "additionalProperties", "contains", "not", "if", "then", "else")
_HOLD_A_LIST = (*_COMBINATIONS, "prefixItems")
_HOLD_NAMED = ("properties", "patternProperties", "$defs", "definitions")


def portable_name(name: str) -> str:
    """The name of a tool or a schema, with `_` for each character that a provider would refuse."""
    return re.sub(r"[^A-Za-z0-9_-]", "_", name)[:LONGEST_TOOL_NAME]


def portable_parameters(schema: Json) -> Json:
    """Like `portable`, and the top is a plain object."""
    return portable({"type": "object", "properties": {}} | as_one_object(schema))


def portable(schema: object) -> Json:
    """A copy in which each array has `items`, and each keyword has a value that JSON and providers allow."""
    node = dict(as_object(schema))
    if isinstance(node.get("items"), list):  # a tuple, as drafts before 2020 wrote it
        node["prefixItems"] = node.pop("items")
    for key, value in node.items():
        if key in _HOLD_ONE and isinstance(value, dict):
            node[key] = portable(value)
        elif key in _HOLD_A_LIST and isinstance(value, list):
            node[key] = [portable(each) for each in value]
        elif key in _HOLD_NAMED:
            node[key] = {name: portable(each) for name, each in as_object(value).items()}
    if "array" in types_of(node) and not isinstance(node.get("items"), dict):
        node["items"] = _any_of(node.get("prefixItems") or [{}])
        if all(each == node["items"] for each in node.get("prefixItems", ())):
            node.pop("prefixItems", None)
    if not isinstance(node.get("required", []), list):
        del node["required"]
    elif "required" in node and "properties" in node:
        node["required"] = [name for name in node["required"] if name in node["properties"]]
    if not is_json(node.get("default")):  # such as infinity
        del node["default"]
    return node


def as_one_object(schema: Json, root: Json | None = None, within: tuple[str, ...] = ()) -> Json:
    """The schema with the properties of its alternatives and of its `$ref` as its own."""
    root, ref = root or schema, schema.get("$ref")
    if not (ref or schema.keys() & _NOT_AT_THE_TOP):
        return schema
    groups = {key: [as_object(each) for each in schema.get(key) or ()] for key in _COMBINATIONS}
    if ref and ref not in within:
        groups["allOf"].append(resolve(ref, root) or {})
    properties, required = dict(as_object(schema.get("properties"))), required_of(schema)
    for key, group in groups.items():
        parts = [as_one_object(each, root, (*within, str(ref))) for each in group if types_of(each) != ["null"]]
        listed = [as_object(part.get("properties")) for part in parts]
        for name in (name for each in listed for name in each):
            properties.setdefault(name, _any_of([each[name] for each in listed if name in each]))
        needed = any if key == "allOf" else all
        required += [
            name for part in parts for name in required_of(part) if needed(name in required_of(p) for p in parts)
        ]
    rest = {key: value for key, value in schema.items() if key not in (*_NOT_AT_THE_TOP, "$ref", "discriminator")}
    return rest | {"type": "object", "properties": properties, "required": list(dict.fromkeys(required))}


def without(schema: Json, hidden: Collection[str]) -> Json:
    """The schema of an object, less these properties."""
    if not hidden:
        return schema
    schema = as_one_object(schema)
    return schema | {
        "properties": {name: value for name, value in schema.get("properties", {}).items() if name not in hidden},
        "required": [name for name in schema.get("required", []) if name not in hidden],
    }


def resolve(ref: str, root: Json) -> Json | None:
    """The part of `root` that a `$ref` points to. Another document is never fetched."""
    document, *path = ref.split("/")
    node: Any = root if document == "#" else None
    for key in path:
        node = as_object(node).get(key.replace("~1", "/").replace("~0", "~"))
    return node if isinstance(node, dict) else None


def is_recursive(schema: Json | None) -> bool:
    """Whether a `$ref` leads back to itself. Anthropic and Google can't enforce such a schema."""
    targets: dict[str, list[str]] = {}
    left = ["#"] if schema else []
    while left:
        if (ref := left.pop()) not in targets:
            nodes = _objects_in(resolve(ref, schema or {}))
            targets[ref] = [node["$ref"] for node in nodes if isinstance(node.get("$ref"), str)]
            left += targets[ref]
    try:
        TopologicalSorter(targets).prepare()
    except CycleError:
        return True
    return False


def count_unions(schema: Json | None) -> int:
    return sum(isinstance(node.get("anyOf") or node.get("type"), list) for node in _objects_in(schema))


def _objects_in(node: object) -> Iterator[Json]:
    if isinstance(node, dict):
        yield node
    for child in node.values() if isinstance(node, dict) else node if isinstance(node, list) else ():
        yield from _objects_in(child)


def alternatives(schema: object, root: Json, within: tuple[str, ...] = ()) -> Iterator[Json]:
    """The schema's alternatives, none of which is a reference or a union."""
    node = as_object(schema)
    if isinstance(ref := node.get("$ref"), str):
        yield from () if ref in within else alternatives(resolve(ref, root), root, (*within, ref))
    elif "type" in node:
        yield node
    else:
        lone = node["allOf"] if len(node.get("allOf") or ()) == 1 else None
        members = node.get("anyOf") or node.get("oneOf") or lone
        for each in members or ():
            yield from alternatives(each, root, within)
        yield from () if members else [node]


def choices_of(schema: Json) -> list[Any] | None:
    return [schema["const"]] if "const" in schema else schema["enum"] if isinstance(schema.get("enum"), list) else None


def item_schema(schema: Json, position: int) -> object:
    leading = schema.get("prefixItems") or schema.get("items")
    return leading[position] if isinstance(leading, list) and position < len(leading) else schema.get("items")


def types_of(schema: Json) -> list[str]:
    kinds = schema.get("type", [])
    return kinds if isinstance(kinds, list) else [kinds]


def required_of(schema: Json) -> list[str]:
    return list(names) if isinstance(names := schema.get("required"), list) else []


def _any_of(schemas: list[Json]) -> Json:
    distinct = [each for at, each in enumerate(schemas) if each not in schemas[:at]]
    return distinct[0] if len(distinct) == 1 else {"anyOf": distinct}
