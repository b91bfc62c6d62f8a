"""Functions whose keyword arguments are declared once, in a `TypedDict`, and taken as `**keywords`."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

F = TypeVar("F", bound=Callable[..., Any])


def shows_keywords(annotations: Mapping[str, Any], **defaults: Any) -> Callable[[F], F]:
    """Lists the keywords in the function's signature and hints, for `help`, FastAPI and Typer. Defaults are None."""

    def decorate(function: F) -> F:
        signature = inspect.signature(function)
        own = [each for each in signature.parameters.values() if each.kind is not each.VAR_KEYWORD]
        positional = [each for each in own if each.kind is not each.KEYWORD_ONLY]
        keywords = [
            inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=defaults.get(name), annotation=annotation)
            for name, annotation in annotations.items()
        ]
        parameters = [*positional, *keywords, *own[len(positional) :]]
        function.__signature__ = signature.replace(parameters=parameters)  # type: ignore[attr-defined]
        function.__annotations__ = {**function.__annotations__, **annotations}
        return function

    return decorate


def check_keywords(function: str, given: Mapping[str, object], *declared: type) -> None:
    """Raises TypeError for an unknown keyword, as Python would if the function listed its keywords."""
    if unknown := sorted(set(given).difference(*(each.__annotations__ for each in declared))):
        raise TypeError(f"{function}() got an unexpected keyword argument {unknown[0]!r}")
