"""The arguments of `submit`: their declaration for type checkers, and `RunRequest`, which is derived from it."""

from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime, timedelta
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self, Unpack

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, ValidationError, create_model, field_validator
from pydantic.fields import FieldInfo

from agent_core.values.inputs import with_files_read
from agent_core.values.limits import Limits, too_deep
from agent_core.values.messages import MEDIA_FIELDS, Message
from agent_core.values.options import LONGEST_NAME, Json, Name, RunOptions, check_name, validated_as
from agent_core.values.outcomes import Resume
from agent_core.values.request import RunInput, parse_input
from agent_core.values.shape import Shape, as_json, explain, explaining
from agent_core.values.waits import seconds_in
from agent_workers.views import RequestSummary


def _checked_start(start: datetime | timedelta) -> datetime | timedelta:
    """Gives a time without a zone this machine's, before it is sent to one that may be in another."""
    if isinstance(start, timedelta):
        seconds_in("start_at", start)
        return start
    if not 2000 <= start.year < 2200:  # a small number would be read as a time in 1970
        raise ValueError("must be a time from the year 2000 to 2199, or a timedelta")
    return start if start.tzinfo else start.astimezone()


class WorkerOptions(RunOptions, total=False):
    """`RunOptions`, plus the options that only a run on workers has. This is their only declaration."""

    metadata: Json | None
    tags: Annotated[Sequence[Name], validated_as(Annotated[list[Name], Field(max_length=100)])] | None
    idempotency_key: Name | None
    run_id: Name | None
    on_busy: Annotated[Literal["queue", "reject", "interrupt", "steer"], Field(default="queue")]
    priority: Annotated[Literal["high", "normal", "low"], Field(default="normal")]
    timeout: Annotated[float, Field(gt=0, le=1e9)] | None
    token_budget: Annotated[int, Field(gt=0, le=10**15)] | None
    cost_budget: Annotated[float, Field(gt=0, le=1e12)] | None
    webhook: Annotated[str, Field(max_length=2000)] | None
    start_at: Annotated[datetime | timedelta, AfterValidator(_checked_start)] | None


class SubmitOptions(WorkerOptions, total=False):
    stream: bool | None
    """True: a content event for each token as it arrives. False: one content event for each reply."""


_OPTIONS: dict[str, Any] = SubmitOptions.__annotations__
JSON_OPTIONS = [name for name, hint in _OPTIONS.items() if hint == Json | None]
RESUME_OPTIONS = [name for name in _OPTIONS if name in Resume.model_fields]
"""The options that answering a pause may change for the rest of the run."""


def model_of(names: Iterable[str]) -> type[Shape]:
    """A Pydantic model whose fields are these options. Each is None unless it declares a default."""
    fields: dict[str, Any] = {
        name: (_OPTIONS[name], None) if FieldInfo.from_annotation(_OPTIONS[name]).is_required() else _OPTIONS[name]
        for name in names
    }
    return create_model("Options", __base__=Shape, **fields)


if TYPE_CHECKING:

    class _Options(Shape):
        def __getattr__(self, option: str) -> Any: ...  # a checker can't see fields that are made at run time
        def __setattr__(self, option: str, value: Any) -> None: ...

else:
    _Options = model_of(_OPTIONS)


def signal_value(key: str, value: Any, limits: Limits) -> Any:
    """Checks a signal, and returns its value as it is stored."""
    check_name("A signal's key", key)
    limits.check_depth("the signal's value", value)
    limits.check_value("the signal's value", stored := as_json("A signal's value", value))
    return stored


def quoted(name: str) -> str:
    """Quotes a name for an error message, cut short in case the caller passed a megabyte."""
    return repr(name[:LONGEST_NAME]) + "..." * (len(name) > LONGEST_NAME)


class RunRequest(_Options):
    """One item of `submit_many`. Options that it leaves unset come from the `submit_many` call."""

    model_config = ConfigDict(extra="forbid", hide_input_in_errors=True)

    message: Any = None
    """Text, a list of content parts, a dict, a `Message` or a Pydantic object. For a workflow, any JSON."""

    def __init__(self, /, message: Any = None, **options: Unpack[SubmitOptions]) -> None:
        super().__init__(**{"message": message, **options})

    @field_validator("message")
    @classmethod
    def _read_message(cls, value: Any) -> Any:
        """Rebuilds a `Message` that has travelled as JSON."""
        if not isinstance(value, str | int | float | list | tuple | dict | BaseModel | None):
            raise ValueError(f"must be text, a list of parts, a dict or a Message, not {type(value).__name__}")
        return RequestSummary(message=value).message if isinstance(value, dict) else value

    @classmethod
    def of(cls, message: Any, options: Mapping[str, Any]) -> Self:
        """Builds a request from keyword arguments. A mistake gets a one-line error that names the argument."""
        if unknown := sorted(options.keys() - cls.model_fields.keys()):
            raise TypeError(f"submit() has no argument {unknown[0]!r}.")
        try:
            return cls(message, **{name: value for name, value in options.items() if value is not None})
        except ValidationError as error:
            raise ValueError(explain(error)) from None
        except RecursionError:
            raise too_deep("the request") from None

    def input(self, limits: Limits, *, for_workflow: bool = False) -> RunInput:
        with explaining():
            given = parse_input(limits, self.message, vars(self), for_workflow=for_workflow)
        given.check(limits)
        return given

    def with_files_read(self) -> Self:
        """A copy whose media hold bytes instead of paths. Call it only in the caller's process, never on a server."""
        return with_files_read(self)

    def names_a_path(self) -> bool:
        """Not for a workflow's request, whose message is only data."""
        own = [item for name in MEDIA_FIELDS for item in getattr(self, name) or ()]
        in_messages = [item for message in self._whole_messages() for item in message.media]
        return any(item.filepath is not None for item in (*own, *in_messages))

    def _whole_messages(self) -> list[Message]:
        with explaining():
            message = RunInput(message=self.message).message if isinstance(self.message, dict) else self.message
        return [each for each in (message, *(self.messages or ())) if isinstance(each, Message)]
