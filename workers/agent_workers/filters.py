"""The filters by which runs are found, each declared once.

A filter that is added here reaches both clients, the gateway and the command line, for listing, retrying and
cancelling. `ledger/search.py` says what it matches.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import tzinfo
from typing import Annotated, Any, TypedDict

from agent_core import Agent, RunStatus
from agent_workers.times import When, read_time


@dataclass(frozen=True)
class Flag:
    """How the command line offers a filter."""

    name: str
    metavar: str | None
    """None for a choice, and for a switch that takes no value."""
    help: str


class RunFilters(TypedDict, total=False):
    """None matches every run. A client reduces an `Agent` to its name, so that backends never see one."""

    agent: Annotated[str | Agent | None, Flag("--agent", "NAME", "Only this agent's.")]
    status: Annotated[RunStatus | str | None, Flag("--status", None, "Only those in this status.")]
    session_id: Annotated[str | None, Flag("--session", "ID", "Only this session's.")]
    user_id: Annotated[str | None, Flag("--user", "ID", "Only this user's.")]
    tag: Annotated[str | None, Flag("--tag", "TEXT", "Only those with this tag.")]
    waiting: Annotated[bool | None, Flag("--waiting", None, "Only those that wait for a time, a signal or children.")]
    since: Annotated[When | None, Flag("--since", "WHEN", "Submitted then or later: a date, a time, or an age as 2h.")]
    until: Annotated[When | None, Flag("--until", "WHEN", "Submitted before then.")]
    text: Annotated[str | None, Flag("--text", "PHRASE", "With this phrase in the message or answer, in any case.")]
    version: Annotated[str | None, Flag("--version", "LABEL", "Last worked on by a worker of this version.")]
    failed_tool: Annotated[str | None, Flag("--failed-tool", "NAME", "In which an attempt of this tool failed.")]
    failed_model: Annotated[str | None, Flag("--failed-model", "ID", "In which a request to this model failed.")]
    unfinished_at: Annotated[When | None, Flag("--unfinished-at", "WHEN", "Submitted before then, and not yet ended.")]
    charged_since: Annotated[When | None, Flag("--charged-since", "WHEN", "Charged for a request then or later.")]
    charged_until: Annotated[When | None, Flag("--charged-until", "WHEN", "Charged for a request before then.")]


FILTERS: dict[str, Flag] = {name: hint.__metadata__[0] for name, hint in RunFilters.__annotations__.items()}
TIME_FILTERS = [name for name, flag in FILTERS.items() if flag.metavar == "WHEN"]


def read_filters(given: Mapping[str, Any], zone: tzinfo | None = None) -> dict[str, Any]:
    """Checks the filters, and returns those that are set, in the form that backends take. `zone` is `read_time`'s."""
    return {name: _read(name, value, zone) for name, value in given.items() if value is not None}


def read_some_filters(given: Mapping[str, Any], zone: tzinfo | None = None) -> dict[str, Any]:
    """Like `read_filters`, for changing runs. An unset variable in a script mustn't select more than was meant."""
    if blank := [name for name, value in given.items() if isinstance(value, str) and not value.strip()]:
        raise ValueError(f"The filter {blank[0]} is empty. Give it a value, or leave it out.")
    if not (filters := read_filters(given, zone)):
        raise ValueError(f"An empty filter would match every run. Give at least one of: {', '.join(FILTERS)}.")
    return filters


def _read(name: str, value: Any, zone: tzinfo | None) -> Any:
    if name in TIME_FILTERS:
        return read_time(name, value, zone)
    if name == "waiting":
        if not isinstance(value, bool):
            raise TypeError(f"waiting must be True, False or None, not {type(value).__name__}.")
    elif not isinstance(value, str):
        raise TypeError(f"{name} must be text, not {type(value).__name__}.")
    elif name == "status":
        if (status := RunStatus.__members__.get(value.lower())) is None:
            raise ValueError(f"status must be one of {', '.join(RunStatus.__members__)}, not {value!r}.")
        return status.value
    return value
