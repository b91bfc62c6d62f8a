"""Checks the arguments that a person gives for a paused call, by the schema that the call carries.

Tools take what Pydantic can convert, such as "7" for an `int`, so the check does too. What a schema can't express, such
as a validator of the tool's own, is found when the tool is called, and the call then pauses again.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from contextlib import suppress
from datetime import date, datetime, time, timedelta
from functools import cache
from typing import Any
from uuid import UUID

from pydantic import ConfigDict, TypeAdapter, ValidationError
from pydantic_core import to_json

from agent_core.models.lenient_json import Json, as_object
from agent_core.models.portable_schema import alternatives, choices_of, required_of, types_of
from agent_core.tools.signature import CONVERTS

_TYPES = {"integer": int, "number": float, "boolean": bool, "string": str}
_FORMATS = {"date": date, "date-time": datetime, "time": time, "duration": timedelta, "uuid": UUID}
_WORDS = {
    "string": "text",
    "integer": "a whole number",
    "number": "a number",
    "boolean": "yes or no",
    "array": "a list in JSON",
    "object": "an object in JSON",
    "date": "a date, such as 2030-01-31",
    "date-time": "a date and time, such as 2030-01-31 14:30",
    "time": "a time, such as 14:30",
    "duration": "a duration, such as 01:30:00",
    "uuid": "a UUID",
}
_BOUNDS = {"minimum": "at least", "exclusiveMinimum": "above", "maximum": "at most", "exclusiveMaximum": "below"}
_SAID_BY_WORDS = ("type", "format", "enum", "const", "anyOf", "oneOf", *_BOUNDS)


def problems(parameters: Json, arguments: Json, from_model: Json) -> dict[str, str]:
    """A sentence for each argument that is wrong or missing. What the model gave was checked before the pause."""
    named, others = as_object(parameters.get("properties")), parameters.get("additionalProperties", True)
    found = {name: f"{name} is required." for name in required_of(parameters) if name not in arguments}
    for name, value in arguments.items():
        if name in from_model and to_json(value) == to_json(from_model[name]):
            continue
        if name not in named and others is False:
            found[name] = f"{name} isn't one of the tool's parameters."
        elif problem := _problem(name, value, named.get(name, others), parameters):
            found[name] = problem
    return {name: found[name] for name in (*named, *found) if name in found}


def wanted(schema: object, root: Json) -> str:
    """What a value must be, such as "a whole number, at least 1"."""
    options = [each for each in alternatives(schema, root) if types_of(each) != ["null"]]
    return " or ".join(dict.fromkeys(_in_words(each, root) for each in options)) or "null"


def converted(value: Any, schema: Json) -> Any:
    """The value as the schema's simple type, or as it is if Pydantic can't convert it."""
    kinds = [kind for kind in types_of(schema) if kind != "null"]
    if len(kinds) == 1 and kinds[0] in _TYPES and schema.get("format") not in _FORMATS:
        with suppress(ValidationError):
            return _adapter(_TYPES[kinds[0]]).validate_python(value)
    return value


def _in_words(schema: Json, root: Json) -> str:
    if (choices := choices_of(schema)) is not None:
        return f"one of {', '.join(each if isinstance(each, str) else to_json(each).decode() for each in choices)}"
    kinds = [_WORDS.get(str(schema.get("format"))) or _WORDS.get(kind) for kind in types_of(schema)]
    bounds = [f"{words} {schema[key]}" for key, words in _BOUNDS.items() if key in schema]
    items = as_object(schema.get("items"))
    each = [f"each item {wanted(items, root)}"] if items and "$ref" not in str(items) else []
    return ", ".join([" or ".join(filter(None, kinds)) or "text or JSON", *bounds, *each])


def _problem(name: str, value: Any, schema: object, root: Json) -> str | None:
    """A schema that is itself broken refuses nothing."""
    import referencing

    with suppress(Exception):
        validator = _validator()(root, registry=referencing.Registry())  # the default registry fetches URLs
        for fault in validator.descend(value, schema, path=name):
            while deeper := _of_the_right_kind(fault):
                fault = deeper[0]
            where = ".".join(map(str, fault.absolute_path))
            if fault.validator in _SAID_BY_WORDS:
                return f"{where} must be {wanted(fault.schema, root)}."
            return f"{where}: {fault.message[-200:]}."
    return None


def _of_the_right_kind(fault: Any) -> list[Any]:
    """The faults under a union that say more than that the value is of another type."""
    return [each for each in fault.context if each.path or each.validator not in _SAID_BY_WORDS]


@cache
def _adapter(kind: type) -> TypeAdapter[Any]:
    return TypeAdapter(kind, config=ConfigDict(coerce_numbers_to_str=True, allow_inf_nan=False))


def _would_be_1970(value: Any, schema: Json) -> bool:
    """Pydantic reads a number as seconds since 1970, which nobody who gives 0 or 20300131 for a date means."""
    number = converted(value, {"type": "number"})
    return schema.get("format") in ("date", "date-time") and isinstance(number, float) and abs(number) < 1e8


def _has_format(value: Any, format: str) -> bool:
    with suppress(ValidationError):
        return _adapter(_FORMATS[format]).validate_python(value) is not None
    return False


def _multiple_of(validator: Any, step: float, value: Any, schema: Json) -> Iterator[Any]:
    """JSON Schema's own check divides floats exactly, so it finds that 19.99 is no multiple of 0.01."""
    import jsonschema

    if validator.is_type(value, "number") and not math.isclose(value, round(value / step) * step, rel_tol=1e-12):
        yield jsonschema.ValidationError(f"{value} is not a multiple of {step}")


@cache
def _validator() -> Any:
    """JSON Schema's validator, with each keyword applied to the converted value."""
    import jsonschema

    base = jsonschema.Draft202012Validator

    def lenient(keyword: str, check: Any) -> Any:
        def apply(validator: Any, rule: Any, value: Any, schema: Json) -> Iterator[Any]:
            kinds = [each for each in schema.get("anyOf", [schema]) if types_of(each) != ["null"]]
            if kinds and all(_would_be_1970(value, each) for each in kinds):
                yield from [jsonschema.ValidationError("")] if keyword in ("type", "anyOf") else ()
            elif schema.get(CONVERTS):
                return
            elif keyword == "type" and schema.get("format") in _FORMATS and value is not None:
                yield from () if _has_format(value, schema["format"]) else [jsonschema.ValidationError("")]
            else:
                yield from check(validator, rule, converted(value, schema), schema) or ()

        return apply

    # A converted value may fit two alternatives, and a `set` takes a list with repeats.
    checks = base.VALIDATORS | {"oneOf": base.VALIDATORS["anyOf"], "uniqueItems": lambda *_: ()}
    checks["multipleOf"] = _multiple_of
    return jsonschema.validators.extend(base, {keyword: lenient(keyword, check) for keyword, check in checks.items()})
