"""A batch's lines and their results, kept on disk so that memory stays flat however many there are.

A line is one run's input: a line of JSON Lines, or a row of a spreadsheet.
"""

from __future__ import annotations

import hashlib
import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from agent_core import AgentError
from agent_workers.client.request import RunRequest
from agent_workers.errors import Unavailable
from agent_workers.ledger.batch_index import BatchIndex

Result = dict[str, Any]

SKIPPED = "SKIPPED"
"""The status of a line that has nothing to send."""
WHY_SKIPPED = "The cells that --message names are empty."


@dataclass(frozen=True)
class Line:
    number: int
    fields: dict[str, Any]
    """The arguments of `submit`, and the user's own `id`. Empty if the line has nothing to send."""
    cells: list[Any]
    """The line's value in each of the input's columns."""
    key: str
    """Derived from the fields, so it stays the same when lines are added, removed or moved."""


def request_of(fields: dict[str, Any], **defaults: Any) -> RunRequest:
    """The request for a line. Priority defaults to low, so that a batch never holds up someone who is waiting."""
    options = {"priority": "low", **defaults, **fields}
    options.pop("id", None)
    return RunRequest.of(options.pop("message", None), options).with_files_read()


class BadLine(ValueError):
    """The message starts with the line's number, as in "row 3: ..."."""


@contextmanager
def blaming(noun: str, number: int) -> Iterator[None]:
    """Turns a mistake into a BadLine. An outage is no fault of the line, so it passes."""
    try:
        yield
    except Unavailable:
        raise
    except (AgentError, ValueError, TypeError, OSError) as error:
        raise BadLine(f"{noun} {number}: {error}") from None


class Lines:
    def __init__(self, agent: str) -> None:
        self._agent, self._index = agent, BatchIndex()

    def close(self) -> None:
        self._index.close()

    def add(self, number: int, fields: dict[str, Any], cells: list[Any]) -> None:
        """Identical lines get different keys, by their order, so each gets its own run."""
        digest = hashlib.sha256(json.dumps([self._agent, fields], sort_keys=True).encode()).hexdigest()[:24]
        self._index.add(number, f"{digest}-{self._index.count_copy(digest)}", json.dumps([fields, cells]))

    def set_result(self, key: str, result: Result) -> bool:
        """Returns False if no line has this key."""
        return self._index.set_result(key, json.dumps(result))

    def unanswered(self) -> Iterator[Line]:
        return (_line(*stored) for stored in self._index.unanswered())

    def results(self) -> Iterator[tuple[Line, Result]]:
        """The lines that have a result, in the input's order."""
        return ((_line(number, text, key), json.loads(result)) for number, text, key, result in self._index.results())


def _line(number: int, text: str, key: str) -> Line:
    fields, cells = json.loads(text)
    return Line(number, fields, cells, key)
