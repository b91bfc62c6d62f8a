"""The cards on which pauses are answered, in the inbox and on a run's page.

A card is drawn once and then never moved, resized or removed, because someone may be about to click on it or on its
neighbour. A page that refreshes itself names the cards that it has. For those, only the line that says how each call
stands is sent again, and calls that are on none of them get new cards at the end.
"""

from __future__ import annotations

import re
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, partial
from itertools import groupby
from typing import Annotated, NamedTuple

from fastapi import Header

from agent_core import RunStatus, ToolExecution, UnknownRun
from agent_core.support.ids import short_hash
from agent_core.values.records import Replied, ToolDone
from agent_workers.ledger import answers, pause_reads, reads
from agent_workers.ledger.answers import Answered
from agent_workers.ledger.database import Ledger
from agent_workers.ledger.rows import UNFINISHED, Run
from agent_workers.ui import formats
from agent_workers.ui.answers import PausedCall, paused_calls

_CALLS_PER_CARD = 50
"""The children of a map may all pause, and a posted form may have only 1,000 fields."""
_CALLS_PER_PAGE = 100
"""A page gets no new card once it has this many, so that the header which names them stays under proxies' limits."""
_RESULTS_SHOWN = 3
_CARD = re.compile(r"([0-9]{1,19})((?:-[0-9a-f]{16})+)")
_WORDS = {
    "approved": ("good", "Approved by {}"),
    "edited": ("good", "Approved with other arguments by {}"),
    "rejected": ("bad", "Rejected by {}"),
    "input": ("good", "Filled in by {}"),
    "result": ("good", "Its result was given by {}"),
    "failure": ("bad", "Reported as failed by {}"),
    "expired": ("bad", "Declined, since nobody had answered,"),
    "overtaken": ("bad", "Declined by a new message to the run"),
}

CardsShown = Annotated[str, Header(alias="X-Cards", max_length=8000)]
"""Annotates the route parameter that receives the keys of the cards that the page has."""


class Standing(NamedTuple):
    """How a call stands."""

    is_open: bool
    tone: str
    words: str

    @classmethod
    def of_waiting(cls, tool: ToolExecution) -> Standing:
        if tool.answer_error:
            return cls(True, "bad", f"The tool refused the last answer. {tool.answer_error}")
        expiry = "" if tool.expires_at is None else f" It expires at {formats.until(tool.expires_at)}."
        return cls(True, "warn", f"Waiting for an answer.{expiry}")

    @classmethod
    def of_answer(cls, answer: Answered) -> Standing:
        tone, words = _WORDS[answer.how]
        said = f"{words.format(answer.given_by or 'a caller who gave no name')} at {formats.utc(answer.given_at)}"
        return cls(False, tone, f"{said}: {answer.note}" if answer.note else f"{said}.")


@dataclass
class Card:
    run_key: int
    standings: dict[str, Standing]
    """By the names of its calls."""

    @property
    def key(self) -> str:
        return "-".join([str(self.run_key), *self.standings])

    @property
    def id(self) -> str:
        return f"pause-{short_hash(self.key)}"

    @property
    def open_calls(self) -> int:
        return sum(each.is_open for each in self.standings.values())


class Grounds(NamedTuple):
    """What an agent had learnt and said when it made its calls."""

    results: list[ToolExecution]
    reply: Replied | None
    """None for a workflow, which has no model."""


@dataclass
class NewCard(Card):
    run: Run
    groups: list[tuple[Grounds, list[PausedCall]]]
    """The calls, under the grounds of the run, member or child that made them."""
    more_calls: int

    @property
    def calls(self) -> list[PausedCall]:
        return [call for _, calls in self.groups for call in calls]


class Cards:
    """What `cards.html` draws."""

    def __init__(self, ledger: Ledger, tenant: str, shown: str) -> None:
        self._ledger, self._tenant = ledger, tenant
        named = [(int(run), call_names(calls)) for run, calls in _CARD.findall(shown) if int(run) < 2**63]
        self.known = standings_of(ledger, tenant, named) if named else []
        self.new: list[NewCard] = []
        self._run = cache(partial(reads.run, ledger, tenant))
        self._waiting = cache(lambda run_id: {each.name: each for each in self._calls_of(self._run(run_id))})

    @property
    def all(self) -> list[Card]:
        return [*self.known, *self.new]

    @property
    def is_full(self) -> bool:
        return sum(len(card.standings) for card in self.all) >= _CALLS_PER_PAGE

    def add(self, run: Run) -> None:
        """Makes a card of the paused run's calls that have none yet, as far as there is room."""
        if run.status != RunStatus.paused or run.root is not None:  # a member is answered through the run at the top
            return
        own = [card for card in self.all if card.run_key == run.id]
        calls = [call for call in self._calls_of(run) if not any(call.name in card.standings for card in own)]
        room = _CALLS_PER_CARD - sum(card.open_calls for card in own)
        if self.is_full or not (taken := calls[: max(room, 0)]):
            return
        with suppress(UnknownRun):  # it has been deleted since it was listed
            by_maker = groupby(taken, lambda call: self._maker(run, call))
            groups = [(self._grounds(maker), list(made)) for maker, made in by_maker]
            standings = {call.name: Standing.of_waiting(call.tool) for call in taken}
            self.new.append(NewCard(run.id, standings, run, groups, len(calls) - len(taken)))

    def _calls_of(self, run: Run) -> list[PausedCall]:
        return paused_calls(reads.state(self._ledger, run))

    def _maker(self, run: Run, call: PausedCall | None) -> Run:
        while call and call.child:
            run, call = self._run(call.child.run_id), self._waiting(call.child.run_id).get(call.name)
        return run

    def _grounds(self, run: Run) -> Grounds:
        results = pause_reads.latest_records(self._ledger, run, ToolDone, _RESULTS_SHOWN)
        replies = pause_reads.latest_records(self._ledger, run, Replied, 1)
        return Grounds([each.tool for each in results], next(iter(replies), None))


def call_names(text: str) -> list[str]:
    return re.findall(r"(?<![^-])[0-9a-f]{16}(?![^-])", text)


def standings_of(ledger: Ledger, tenant: str, named: list[tuple[int, list[str]]]) -> list[Card]:
    """For each run's key with the names of some of its calls, how those stand now."""
    runs = pause_reads.runs_with_keys(ledger, tenant, [key for key, _ in named])
    given = answers.find(ledger, runs, [name for _, names in named for name in names])

    @cache
    def waiting_in(key: int) -> dict[str, ToolExecution]:
        return {short_hash(tool.tool_call_id): tool for tool in reads.whole_state(ledger, runs[key]).waiting}

    def standing(key: int, name: str) -> Standing:
        if key not in runs:
            return Standing(False, "cancelled", "The run has been deleted.")
        status, answer = runs[key].status, given.get((key, name))
        # The state has an answered call as waiting until a worker has applied the answer.
        if (status == RunStatus.paused or (status in UNFINISHED and not answer)) and name in waiting_in(key):
            return Standing.of_waiting(waiting_in(key)[name])
        if answer:
            return Standing.of_answer(answer)
        ended = {RunStatus.cancelled: "The run was cancelled.", RunStatus.error: "The run has failed."}
        return Standing(
            False, "cancelled", ended.get(RunStatus(status), "Answered elsewhere. Its run's page says how.")
        )

    return [Card(key, {name: standing(key, name) for name in names}) for key, names in named]
