"""The filters by which runs are listed, each declared once.

A filter that is added here reaches both clients, `GET /v1/runs` and `runs list`. The ledger compares it with the
column of the same name in `aw_runs`, unless `reads.search` names it.
"""

from dataclasses import dataclass
from typing import Annotated, TypedDict

from agent_core import Agent, RunStatus


@dataclass(frozen=True)
class Flag:
    """How the command line offers a filter."""

    name: str
    metavar: str | None
    """None for a choice, and for a switch that takes no value."""
    help: str


class RunFilters(TypedDict, total=False):
    """None matches every run. A client reduces an `Agent` to its name, so that backends see only text and flags."""

    agent: Annotated[str | Agent | None, Flag("--agent", "NAME", "Only this agent's.")]
    status: Annotated[RunStatus | str | None, Flag("--status", None, "Only those in this status.")]
    session_id: Annotated[str | None, Flag("--session", "ID", "Only this session's.")]
    user_id: Annotated[str | None, Flag("--user", "ID", "Only this user's.")]
    tag: Annotated[str | None, Flag("--tag", "TEXT", "Only those with this tag.")]
    waiting: Annotated[bool | None, Flag("--waiting", None, "Only those that wait for a time, a signal or children.")]


FILTERS: dict[str, Flag] = {name: hint.__metadata__[0] for name, hint in RunFilters.__annotations__.items()}
