"""One tool and its options."""

from __future__ import annotations

import inspect
import logging
from collections.abc import Callable, Hashable
from dataclasses import KW_ONLY, dataclass, fields, replace
from datetime import timedelta
from functools import cached_property, lru_cache, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Concatenate, Generic, ParamSpec, Self, TypeVar, Unpack, overload

from agent_core.models.portable_schema import (
    as_one_object,
    portable_name,
    portable_parameters,
    without,
)
from agent_core.models.schema import strict_schema
from agent_core.support.type_checks import check_types, kind_of
from agent_core.tools import foreign
from agent_core.tools.callables import declared, is_kind, name_of, open_parameters
from agent_core.tools.foreign.shapes import ForeignTool
from agent_core.tools.options import PAUSES, OptionsButName, ToolOptions
from agent_core.tools.signature import Signature
from agent_core.values.waits import seconds_in

log = logging.getLogger(__name__)

P = ParamSpec("P")
R = TypeVar("R")
Owner = TypeVar("Owner")
F = TypeVar("F", bound=Callable[..., Any])
F_co = TypeVar("F_co", covariant=True)


@dataclass(eq=False)
class Function:
    name: str
    """Up to 64 letters, digits, `_` or `-`."""
    description: str | None = None
    """Unset: the docstring's."""
    parameters: dict[str, Any] | None = None
    """A JSON schema. Unset: made from the signature."""
    entrypoint: Callable[..., Any] | None = None
    """The function that is called."""

    _: KW_ONLY
    strict: bool | None = None
    """Asks the provider to keep exactly to the schema."""
    instructions: str | None = None
    """Text for the system message."""
    add_instructions: bool = True
    """False: `instructions` aren't sent."""
    show_result: bool = False
    """The result is also appended to the run's content."""
    stop_after_tool_call: bool = False
    """Once a call has succeeded, the run ends with no further model call."""

    pre_hook: Callable[..., Any] | None = None
    """Called before the tool, with `agent` and `fc` if it declares them."""
    post_hook: Callable[..., Any] | None = None
    """Called after the tool has succeeded, with the same arguments as `pre_hook`."""
    tool_hooks: list[Callable[..., Any]] | None = None
    """Hooks that wrap the tool, the first outermost. Each is `hook(name, proceed, arguments)`."""

    cache_results: bool = False
    """Caches results on disk, by tenant, arguments, the tool's code and settings, and what it can see of the run."""
    cache_dir: str | Path | None = None
    """Unset: `~/.cache/agent-core`."""
    cache_ttl: float = 3600
    """Seconds for which a cached result is used."""

    requires_confirmation: bool | Callable[..., Any] = False
    """The run pauses until a person approves the call. A function gets the arguments that it names, and decides."""
    requires_user_input: bool = False
    """The run pauses until a person fills in the arguments."""
    user_input_fields: list[str] | None = None
    """The arguments that the model never sees. Naming any implies `requires_user_input`."""
    external_execution: bool = False
    """The run pauses until the caller supplies the result."""
    expires_after: float | timedelta | None = None
    """Seconds after which a call that still awaits its answer is declined."""

    queue: str | None = None
    """On workers, the tool runs only on the workers that serve this queue."""
    retries: int = 0
    """Extra attempts after an exception. After the last, the model gets the error."""
    delay_between_retries: float = 1
    """The shortest wait before each retry, in seconds."""
    exponential_backoff: bool = False
    """Doubles the wait after each failure."""
    timeout: float | None = None
    """Seconds after which the model gets an error. An async tool is cancelled, a sync one abandoned."""
    at_most_once: bool = False
    """If the worker is lost during a call, the call isn't repeated. The model is told that the result is unknown."""
    rate_limit: str | None = None
    """The most calls in a period across the fleet, such as "10/second"."""
    max_concurrency: int | None = None
    """How many calls may run at once, across the fleet."""

    def __post_init__(self) -> None:
        check_types(self, f"Tool {self.name!r}:")
        if not self.name or self.name != portable_name(self.name):
            raise ValueError(f"Tool name {self.name!r} must be 1 to 64 letters, digits, _ or -. Use @tool(name=...).")
        self.requires_user_input = self.requires_user_input or bool(self.user_input_fields)
        if len(pauses := [option for option in PAUSES if getattr(self, option)]) > 1:
            raise ValueError(f"Tool {self.name!r} can pause in one way only, not {' and '.join(pauses)}.")
        if self.retries < 0:
            raise ValueError(f"Tool {self.name!r}: retries can't be negative.")
        seconds_in(f"Tool {self.name!r}: delay_between_retries", self.delay_between_retries)
        for option in ("timeout", "max_concurrency"):
            if (value := getattr(self, option)) is not None and not value > 0:  # NaN fails too
                raise ValueError(f"Tool {self.name!r}: {option} must be above zero.")
        if self.rate_limit is not None:
            self._check_rate_limit(self.rate_limit)
        self.description = self.description or self.signature.description
        names = self.properties  # this also raises for a parameter that no schema can describe
        if unknown := [name for name in self.user_input_fields or () if name not in names]:
            raise ValueError(f"Tool {self.name!r} has no parameter {unknown[0]!r}, which user_input_fields names.")
        if self.expires_after is not None:
            seconds_in(f"Tool {self.name!r}: expires_after", self.expires_after)
            if not pauses:
                raise ValueError(f"Tool {self.name!r}: expires_after needs one of {', '.join(PAUSES)}.")
        if callable(self.requires_confirmation):
            self._check_condition(self.requires_confirmation)

    @classmethod
    def from_callable(
        cls, function: Callable[..., Any] | ForeignTool, name: str | None = None, **options: Unpack[OptionsButName]
    ) -> Function:
        if isinstance(function, Function):
            return replace(function, name=name or function.name, **options)
        if isinstance(function, partial) and isinstance(made := function.func, Function) and made.entrypoint:
            entrypoint = partial(made.entrypoint, *function.args, **function.keywords)  # the tool keeps its options
            return replace(made, name=name or made.name, entrypoint=entrypoint, **options)
        if theirs := foreign.options_of(function):
            return cls(**{**theirs, "name": name or theirs["name"], **options})
        if not callable(function):
            problem = f"A tool is made of a function, or of Agno's or LangChain's tool, not {kind_of(function)}."
            raise TypeError(problem + foreign.advice_on(function))
        return cls(name or name_of(function), entrypoint=function, **options)

    @cached_property
    def signature(self) -> Signature:
        return Signature(self.entrypoint or _takes_anything)

    @property
    def schema(self) -> dict[str, Any]:
        """The schema that a call's arguments must fit."""
        if self.parameters:
            return without(self.parameters, self.signature.bound)
        return self.signature.schema | {"additionalProperties": self.signature.takes_others}

    @property
    def properties(self) -> dict[str, Any]:
        """The schema of each parameter."""
        return dict(as_one_object(self.schema).get("properties") or {})

    @property
    def may_pause(self) -> bool:
        return any(getattr(self, option) for option in PAUSES)

    @property
    def is_generator(self) -> bool:
        tests = (inspect.isgeneratorfunction, inspect.isasyncgenfunction)
        return self.entrypoint is not None and any(is_kind(test, self.entrypoint) for test in tests)

    @cached_property
    def definition(self) -> dict[str, Any]:
        """The tool's definition as it is sent to a model, in the Chat Completions form."""
        schema = portable_parameters(self.parameters or self.signature.schema)
        schema = without(schema, [*self.signature.bound, *(self.user_input_fields or ())])
        strict = strict_schema(schema) if self.strict else None
        spec = {"name": self.name, "description": self.description, "parameters": strict or schema}
        return {"type": "function", "function": {k: v for k, v in spec.items() if v} | _strictness(self.strict, strict)}

    def sees_agent(self, shared_hooks: list[Callable[..., Any]] | None) -> bool:
        """Whether a call can read and change the session's state, through the tool or a hook."""
        hooks = [self.pre_hook, self.post_hook, *(self.tool_hooks or ()), *(shared_hooks or ())]
        return self.signature.takes_agent or any(declared(hook, agent=None) for hook in hooks if hook)

    def needs_confirmation(self, arguments: dict[str, Any]) -> bool:
        """Whether a call with these arguments must be approved. If the tool's function for that raises, it must."""
        if not callable(condition := self.requires_confirmation):
            return condition
        try:
            values = self.signature.bound | self.signature.defaults | self.signature.validate(arguments)
            return bool(condition(**declared(condition, **values)))
        except Exception as error:
            log.warning("A call of %s needs approval, since its condition raised %s.", self.name, type(error).__name__)
            return True

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        """Calls the function itself, without hooks, as a unit test would."""
        if self.entrypoint is None:
            raise TypeError(f"Tool {self.name!r} has no entrypoint.")
        return self.entrypoint(*args, **kwargs)

    def __get__(self, instance: object, owner: type | None = None) -> Function:
        """Lets `@tool` decorate a method."""
        if instance is None or not hasattr(self.entrypoint, "__get__"):
            return self
        return replace(self, entrypoint=self.entrypoint.__get__(instance, owner))  # type: ignore[union-attr]

    @property
    def _agno_approval_type(self) -> None:
        """Agno's `@approval` sets this on what it decorates. On a tool that is already made, it would be lost."""

    @_agno_approval_type.setter
    def _agno_approval_type(self, kind: str) -> None:
        raise TypeError(f"Tool {self.name!r}: put Agno's @approval below @tool, or use requires_confirmation=True.")

    def _check_condition(self, condition: Callable[..., Any]) -> None:
        if inspect.iscoroutinefunction(condition):
            raise TypeError(f"Tool {self.name!r}: the function for requires_confirmation can't be async.")
        for name, parameter in open_parameters(condition).items():
            is_needed = parameter.default is parameter.empty and parameter.kind is not parameter.VAR_KEYWORD
            if is_needed and name not in (*self.properties, *self.signature.bound):
                raise ValueError(f"Tool {self.name!r} has no parameter {name!r}, which requires_confirmation names.")

    def _check_rate_limit(self, rate: str) -> None:
        import limits

        try:
            [parsed] = limits.parse_many(rate)
        except ValueError:
            parsed = None
        if parsed is None or parsed.amount < 1:
            raise ValueError(f'Tool {self.name!r}: rate_limit {rate!r} should be one rate, such as "10/second".')


def _takes_anything(**arguments: Any) -> None:
    raise NotImplementedError("This tool has no entrypoint.")


def _strictness(asked: bool | None, schema: dict[str, Any] | None) -> dict[str, bool]:
    """The definition's `strict` field. It is False, even if asked for, when the schema has no strict form."""
    return {} if asked is None else {"strict": schema is not None}


class Exactly(Generic[F]):
    """Keeps mypy from merging the signatures of the tools in a list into one signature that fits none of them."""


class TypedFunction(Function, Generic[F_co]):
    """What `tool` returns, as a type checker sees it: a `Function` that is called like the function that it wraps.

    At run time `tool` returns a plain `Function`. The type parameter is the whole callable and not a `ParamSpec`,
    because mypy would infer `list[object]` for a list of tools whose `ParamSpec`s differ.
    """

    if TYPE_CHECKING:

        class _Call:
            """Gives `__call__` the wrapped function's type. A tool taken from a mixed list accepts any arguments."""

            @overload
            def __get__(self, instance: TypedFunction[Exactly[F]], owner: type | None = None) -> F: ...
            @overload
            def __get__(self, instance: object, owner: type | None = None) -> Callable[..., Any]: ...
            def __get__(self, instance: object, owner: type | None = None) -> Any: ...

        __call__: ClassVar[_Call]

        @overload
        def __get__(self, instance: None, owner: type | None = None) -> Self: ...
        @overload
        def __get__(
            self: TypedFunction[Exactly[Callable[Concatenate[Owner, P], R]]], instance: Owner, owner: type | None = None
        ) -> TypedFunction[Exactly[Callable[P, R]]]: ...
        @overload
        def __get__(self, instance: object, owner: type | None = None) -> Function: ...
        def __get__(self, instance: object, owner: type | None = None) -> Function: ...


@overload
def tool(function: F, /, **options: Unpack[ToolOptions]) -> TypedFunction[Exactly[F]]: ...
@overload
def tool(function: ForeignTool, /, **options: Unpack[ToolOptions]) -> Function: ...
@overload
def tool(**options: Unpack[ToolOptions]) -> Callable[[F], TypedFunction[Exactly[F]]]: ...
def tool(function: Callable[..., Any] | ForeignTool | None = None, /, **options: Unpack[ToolOptions]) -> Any:
    """Makes a `Function` of a function, as `@tool` or `@tool(...)` with the fields of `Function` as options."""
    known = {field.name for field in fields(Function)} - {"entrypoint"}
    if unknown := sorted(set(options) - known):
        raise ValueError(f"Unknown tool option {unknown[0]!r}. The options are: {', '.join(sorted(known))}.")
    if sum(bool(options.get(option)) for option in PAUSES) > 1:
        raise ValueError(f"A tool takes only one of {', '.join(PAUSES)}.")

    def decorate(function: Callable[..., Any] | ForeignTool) -> Function:
        return Function.from_callable(function, **options)

    return decorate if function is None else decorate(function)


def as_function(item: Callable[..., Any]) -> Function:
    """The item as a `Function`. For a plain callable, the result is cached."""
    if isinstance(item, Function):
        return item
    return _from_callable(item) if isinstance(item, Hashable) else Function.from_callable(item)


_from_callable = lru_cache(maxsize=1024)(Function.from_callable)  # a schema takes a millisecond to make
