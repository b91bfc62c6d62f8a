"""What a callable takes and is, seen through the `partial`s and decorators around it."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from types import SimpleNamespace
from typing import Any, get_type_hints


def layers(function: Callable[..., Any]) -> Iterator[Any]:
    """The callable, and then each one that it wraps."""
    yield function
    if inner := function.func if isinstance(function, partial) else getattr(function, "__wrapped__", None):
        yield from layers(inner)


def name_of(function: Callable[..., Any]) -> str:
    """Use this in messages. The `repr` of a `partial` shows what it binds, which may be a secret."""
    *_, innermost = found = list(layers(function))
    return next((each.__name__ for each in found if hasattr(each, "__name__")), type(innermost).__name__)


def doc_of(function: Callable[..., Any]) -> str:
    documented = (each for each in layers(function) if each.__doc__ != partial.__doc__)
    return inspect.getdoc(next(documented)) or ""


def bound_keywords(function: Callable[..., Any]) -> dict[str, Any]:
    partials = [each for each in layers(function) if isinstance(each, partial)]
    return {name: value for each in reversed(partials) for name, value in each.keywords.items()}


def open_parameters(function: Callable[..., Any]) -> Mapping[str, inspect.Parameter]:
    """The parameters that no `partial` has bound. `inspect` lists a bound keyword, with its value as the default."""
    outermost = next((each for each in layers(function) if isinstance(each, partial) or _has_signature(each)), None)
    if not isinstance(outermost, partial):
        return inspect.signature(function).parameters
    # It is built anew, since after `update_wrapper` it claims the signature of the function that it wraps.
    parameters = inspect.signature(partial(outermost.func, *outermost.args, **outermost.keywords)).parameters
    bound = bound_keywords(function)
    return {name: parameter for name, parameter in parameters.items() if name not in bound}


def _has_signature(function: Callable[..., Any]) -> bool:
    """True for a wrapper that states its own signature, and hasn't just copied that of what it wraps."""
    own = getattr(function, "__signature__", None)
    return own is not None and own is not getattr(getattr(function, "__wrapped__", None), "__signature__", None)


def hint_of(function: Callable[..., Any], parameter: inspect.Parameter) -> Any:
    """Raises NameError for an unknown type.

    Each hint is resolved alone, or an `agent: Agent` whose import is only for type checkers would fail them all.
    """
    if parameter.annotation is parameter.empty:
        return Any
    *_, source = layers(function)
    module = inspect.getmodule(source)
    names = getattr(source, "__globals__", vars(module) if module else {})
    holder = SimpleNamespace(__annotations__={"hint": parameter.annotation})
    return get_type_hints(holder, names, include_extras=True)["hint"]


def declared(function: Callable[..., Any], **offered: Any) -> dict[str, Any]:
    """The keyword arguments in `offered` that `function` accepts."""
    try:
        parameters = open_parameters(function)
    except ValueError:  # some built-ins have no signature
        return {}
    if any(p.kind is p.VAR_KEYWORD for p in parameters.values()):
        bound = bound_keywords(function)
        return {name: value for name, value in offered.items() if name not in bound}
    return {name: value for name, value in offered.items() if name in parameters}


def is_kind(test: Callable[[Any], bool], function: Callable[..., Any]) -> bool:
    """Applies a test of `inspect`, such as `iscoroutinefunction`, to each layer, and to an object's `__call__`."""
    return any(test(each) or test(type(each).__call__) for each in layers(function))
