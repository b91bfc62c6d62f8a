"""The arguments that a model wrote for a tool: reading them, and finding out early whether the tool could take them."""

from __future__ import annotations

from contextlib import suppress
from typing import Any

from pydantic import ValidationError

from agent_core.tools import spelling
from agent_core.tools.function import Function
from agent_core.tools.signature import BadArguments
from agent_core.values.limits import Limits, too_deep
from agent_core.values.shape import as_json

Arguments = dict[str, Any]


def read_arguments(text: str, function: Function | None, limits: Limits) -> Arguments:
    """The arguments in this JSON text, spelt as the tool declares them. Raises ValueError if it holds none."""
    try:
        written = spelling.parse_arguments(text)
    except (ValueError, RecursionError) as error:
        raise BadArguments(f"Not run: the arguments aren't valid JSON ({error}).") from None
    limits.check_depth("the arguments", written)
    try:
        meant = spelling.as_meant(written, function.schema if function else {})
    except RecursionError:
        raise too_deep("the arguments") from None
    if not isinstance(meant, dict):
        raise BadArguments("Not run: the arguments must be a JSON object.")
    limits.check_depth("the arguments", meant)
    # A validator of the tool's own may take what its schema doesn't, and then perhaps only that.
    is_respelt = meant != written and isinstance(written, dict)
    if function and is_respelt and _problem(function, meant) and _problem(function, written) is None:
        meant = written
    arguments: Arguments = as_json("The arguments", meant)
    return arguments


def check_before_pause(function: Function, arguments: Arguments, *, is_hooked: bool) -> None:
    """Raises `BadArguments` if the call couldn't run, whatever the answer to its pause."""
    if function.external_execution:  # it runs elsewhere, so a validator may not hold here, such as one for a path
        problem = _schema_problem(function, arguments)
    elif is_hooked:
        problem = None
    elif function.parameters and not function.signature.types:
        problem = _schema_problem(function, arguments)
    else:
        problem = _problem(function, arguments)
    if problem:
        raise problem


def _problem(function: Function, arguments: Arguments) -> BadArguments | None:
    try:
        function.signature.validate(arguments)
    except BadArguments as error:
        faults = error.__cause__.errors() if isinstance(error.__cause__, ValidationError) else []
        places = [each["loc"] for each in faults if each["type"] != "extra_forbidden"]
        if not (function.requires_user_input and all(_is_for_a_person(function, arguments, at) for at in places)):
            return error
    except Exception as error:
        return BadArguments(f"Bad arguments: a validator raised {type(error).__name__}: {error}")
    return None


def _schema_problem(function: Function, arguments: Arguments) -> BadArguments | None:
    """A schema that is itself broken refuses nothing."""
    import jsonschema
    import referencing

    with suppress(Exception):
        kind = jsonschema.validators.validator_for(function.schema)
        validator = kind(function.schema, registry=referencing.Registry())  # the default registry fetches URLs
        for fault in validator.iter_errors(arguments):
            if not (function.requires_user_input and _is_for_a_person(function, arguments, tuple(fault.path))):
                where = ".".join(map(str, fault.path))
                return BadArguments(": ".join(filter(None, ["Bad arguments", where, fault.message[-300:]])))
    return None


def _is_for_a_person(function: Function, arguments: Arguments, place: tuple[Any, ...]) -> bool:
    """Whether a fault at this place lies in what a person has yet to fill in."""
    return not place or arguments.get(place[0]) is None or place[0] in (function.user_input_fields or ())
