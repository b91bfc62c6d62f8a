"""Printing. `say` writes results to standard output, and `remark` writes everything else to standard error.

Text from users and models is never interpreted, either as Rich markup or as a terminal's escape sequences.
"""

from __future__ import annotations

import json
import shlex

from rich.console import Console
from rich.text import Text

from agent_core.support.terminal import printable
from agent_core.values.failure import Failure

out = Console(markup=False, emoji=False, highlight=False)
err = Console(markup=False, emoji=False, highlight=False, stderr=True)


def say(text: object, style: str = "") -> None:
    out.print(Text(printable(text), style), soft_wrap=True)


def remark(text: object, style: str = "") -> None:
    err.print(Text(one_line(text), style), soft_wrap=True)


def error_fields(failure: Failure) -> dict[str, object]:
    """A run's error, as the commands write it in JSON."""
    status = {"http_status": failure.http_status} if failure.http_status else {}
    return {"code": failure.code, "message": failure.message, **status}


def say_json(value: object) -> None:
    print(json.dumps(value, indent=2))


def one_line(text: object, width: int | None = None) -> str:
    line = " ".join(printable(text).split())
    return line if width is None or len(line) <= width else f"{line[: width - 1]}…"


def runs_command(verb: str, run_id: str, tenant: str) -> str:
    """An `agent-workers runs` command for this run, quoted so that it can be pasted into a shell."""
    words = [*(["--tenant", tenant] if tenant else []), *(["--"] if run_id.startswith("-") else []), run_id]
    return shlex.join(["agent-workers", "runs", verb, *words])
