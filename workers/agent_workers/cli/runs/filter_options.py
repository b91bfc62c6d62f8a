"""The filters of the list of runs, as options."""

from __future__ import annotations

from typing import Annotated, Literal

import typer

from agent_core.support.keywords import shows_keywords
from agent_workers.filters import FILTERS, Flag

Status = Literal["pending", "running", "paused", "completed", "cancelled", "error"]


def _option(flag: Flag) -> object:
    option = typer.Option(flag.name, metavar=flag.metavar, help=flag.help, case_sensitive=False)
    if flag.name == "--status":
        return Annotated[Status | None, option]
    return Annotated[str | None, option] if flag.metavar else Annotated[bool | None, option]


takes_filters = shows_keywords({name: _option(flag) for name, flag in FILTERS.items()})
