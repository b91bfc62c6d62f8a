"""What really ran in the demo. The model and the tools write it to files, so it doesn't rest on the ledger's word."""

from __future__ import annotations

import json
import os
from pathlib import Path
from typing import Any, Literal, NamedTuple

from agent_core.errors import AgentError
from agent_core.support.amounts import counted

WORKER_VARIABLE = "DEMO_WORKER"


class DemoFailed(AgentError):
    """The demo didn't show what it is meant to."""


class Call(NamedTuple):
    worker: str
    kind: Literal["model", "tool"]
    name: str
    key: str
    """The same for a call and its repeat."""


class Evidence:
    def __init__(self, folder: Path) -> None:
        self._calls, self._charges = folder / "calls.jsonl", folder / "charges.jsonl"

    @property
    def calls(self) -> list[Call]:
        return [Call(*fields) for fields in _read(self._calls)]

    @property
    def charges(self) -> list[float]:
        """The card's statement, in euros."""
        return _read(self._charges)

    def add_call(self, kind: Literal["model", "tool"], name: str, key: str) -> None:
        _append(self._calls, Call(os.environ[WORKER_VARIABLE], kind, name, key))

    def add_charge(self, euros: float) -> None:
        _append(self._charges, euros)

    def check(self) -> str:
        """Returns the counts in a sentence. Raises unless each call ran once and the card was charged once."""
        calls, charges = self.calls, len(self.charges)
        requests = sum(call.kind == "model" for call in calls)
        repeats = len(calls) - len({call.key for call in calls})
        counts = (
            f"{counted(requests, 'model request')}, {counted(len(calls) - requests, 'tool call')}, "
            f"{counted(repeats, 'repeat')}, {counted(charges, 'charge')} on the card."
        )
        if repeats or charges != 1:
            raise DemoFailed(f"The demo expected no repeat and one charge, but counted {counts}")
        return counts


def _append(path: Path, value: object) -> None:
    with path.open("a") as file:
        file.write(f"{json.dumps(value)}\n")


def _read(path: Path) -> list[Any]:
    """Leaves out a last line that is still being written."""
    return [json.loads(line) for line in path.read_text().split("\n")[:-1]] if path.exists() else []
