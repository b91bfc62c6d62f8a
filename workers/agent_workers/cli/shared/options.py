"""The arguments that several commands share."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated

import typer

from agent_core import AgentError

AgentName = Annotated[str, typer.Argument(metavar="AGENT", help="The agent's name.")]
RunId = Annotated[str, typer.Argument(metavar="RUN_ID")]
Agents = Annotated[str | None, typer.Option(metavar="MODULES", help="Modules or .py files, separated by commas.")]
Tenant = Annotated[str, typer.Option(metavar="NAME", help="Act for this tenant.", show_default=False)]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]


@contextmanager
def refusing_bad_values() -> Iterator[None]:
    """Reports a value that the client's own checks refuse as a wrong argument."""
    try:
        yield
    except AgentError:
        raise
    except (TypeError, ValueError) as error:
        raise typer.BadParameter(str(error)) from None
