"""Chooses the reply of a script that each request gets.

A conversation finds its place from the mark on its latest reply. The first request of a run starts where this process
saw the previous run end. At the end of a script for one run that is the top again, in every process, so such a script
serves any number of runs at once. A run's other conversations find their place from their `Turn`.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

from agent_core.models.base import ModelRequest, Reply, ToolCall
from agent_core.testing.turn import Turn
from agent_core.values.effects import Purpose

_RUNS_KEPT = 10_000


@dataclass
class _Run:
    """What this process has seen of a run. A place past the script's end counts from its top again."""

    start: int
    next: int
    """Where its next conversation opens, or further on if other processes have served it meanwhile."""
    openings: dict[object, int] = field(default_factory=dict)


@dataclass
class Cue:
    """A request with the entry of the script that it gets. `turn` is None for a request that no run made."""

    request: ModelRequest
    turn: Turn | None
    run: _Run
    place: int
    """Where the request's first attempt reads."""
    index: int
    opens: bool


class Script:
    def __init__(self, model_id: str, entries: Sequence[Any]) -> None:
        self._model_id, self.entries = model_id, entries
        self._next_start = 0
        self._runs: dict[str, _Run] = {}
        self._failures: dict[tuple[int, str], int] = {}
        """How many entries each request has used up that then failed its run. A failure leaves no mark."""

    def cue(self, request: ModelRequest, turn: Turn | None) -> Cue:
        mark = self._latest_mark(request, turn.fallback if turn else 0)
        run = self._run_of(turn, is_new=mark is None and request.attempt == 1)
        place = self._opening(request, turn, run) % len(self.entries) if mark is None else mark + 1
        index = place + max(request.attempt - 1, self._failures.get((place, request.messages[-1].text), 0))
        count, last = len(self.entries), self.entries[-1]
        if index >= count and not (callable(last) or isinstance(last, Exception)):
            raise AssertionError(f"The script of model {self._model_id!r} has {count} replies; the run wants another.")
        return Cue(request, turn, run, place, min(index, count - 1), opens=mark is None)

    def replied(self, cue: Cue, reply: Reply) -> dict[str, Any]:
        """Notes what the entry turned out to be, and returns the reply's mark."""
        self._failures.pop((cue.place, cue.request.messages[-1].text), None)
        turn, after = cue.turn, cue.index + 1
        if turn and turn.is_aside:
            self._ends(cue, self._past_closing_text(after) if reply.tool_calls else after, turn.asks_again(reply))
        elif reply.tool_calls:
            # A run may pause, or overlap with the next. So its end counts from now, if the script shows where it is.
            end = self._past_answer(after)
            is_unsure = any(map(callable, self.entries[after:end])) or bool(turn and not turn.ends_at_next_answer)
            self._ends(cue, end, is_unsure)
        else:
            self._ends(cue, after, bool(turn and turn.asks_again(reply)))
        mark = {"script": self._model_id, "place": cue.index}
        return mark | {"fallback": turn.fallback} if turn and turn.fallback else mark

    def failed(self, cue: Cue, error: BaseException) -> None:
        asked, is_function = (cue.place, cue.request.messages[-1].text), callable(self.entries[cue.index])
        is_retried = cue.turn is not None and cue.turn.retries(error, cue.request.attempt)
        if is_retried and asked not in self._failures:
            return
        if not is_retried and ((is_function and cue.opens) or (cue.turn and cue.turn.is_aside)):
            self._ends(cue, cue.index + 1)
        elif not is_function:
            self._failures[asked] = cue.index + 1 - cue.place
            self._next_start = cue.run.start

    def _ends(self, cue: Cue, end: int, is_unsure: bool = False) -> None:
        """Notes where the conversation ends, and with the run's last conversation, where the next run starts."""
        cue.run.next, turn = end, cue.turn
        if is_unsure or (turn and not turn.is_last):
            return
        if turn and not turn.is_aside:
            end = self._past(end, turn.started_by_tools(), turn)
        self._next_start = end % len(self.entries)

    def _latest_mark(self, request: ModelRequest, fallback: int) -> int | None:
        for message in reversed(request.messages):
            mark = message.provider_data or {}
            if (mark.get("script"), mark.get("fallback", 0)) == (self._model_id, fallback) and not message.from_history:
                return int(mark["place"])
        return None

    def _run_of(self, turn: Turn | None, is_new: bool) -> _Run:
        run_id, owner_id = (turn.run_id, turn.owner_id) if turn else ("", "")
        run = self._runs.get(owner_id) if turn or not is_new else None
        if run is None:
            start = self._next_start if is_new else 0  # otherwise another process began the run
            run = _Run(start, start)
        self._runs[run_id] = self._runs[owner_id] = run
        if len(self._runs) > _RUNS_KEPT:
            self._runs = dict(list(self._runs.items())[_RUNS_KEPT // 2 :])
        return run

    def _opening(self, request: ModelRequest, turn: Turn | None, run: _Run) -> int:
        """The place of a conversation's first request."""
        if turn is None:
            return run.start
        if request.attempt == 1 or turn.conversation not in run.openings:
            run.openings[turn.conversation] = max(run.next, self._earliest_opening(turn, run.start))
        return run.openings[turn.conversation]

    def _earliest_opening(self, turn: Turn, start: int) -> int:
        """Skips the conversations that come before the turn's, whichever process has served them."""
        if turn.is_aside:
            if last_reply := turn.last_reply():
                place, has_calls = last_reply
                start = self._past_answer(place + 1) if has_calls else place + 1
            return self._past(start, turn.asides_before(), turn)
        if turn.is_reasoner:
            return self._past(start, ["answer"] * turn.rounds_before(), turn)
        if turn.shares_with_leader:
            for place in range(start, len(self.entries)):
                if (before := turn.started_before([call.name for call in _calls(self.entries[place])])) is not None:
                    return self._past(place, ["answer", *before], turn)
            return self._past_answer(start)
        for _ in range(turn.reasoners_replies()):
            start = self._past_request(start, turn)
        return start

    def _past(self, place: int, conversations: Iterable[Purpose], turn: Turn) -> int:
        for purpose in conversations:
            if purpose == "answer":
                place = self._past_answer(place)
            elif _calls(self._at((place := self._past_request(place, turn)) - 1)):
                place = self._past_closing_text(place)
        return place

    def _past_answer(self, place: int) -> int:
        """Just after the next entry that may be an answer, as a function may, or else the script's end."""
        end = (place // len(self.entries) + 1) * len(self.entries)
        answers = (at for at in range(place, end) if not (_calls(self._at(at)) or isinstance(self._at(at), Exception)))
        return next(answers, end - 1) + 1

    def _past_request(self, place: int, turn: Turn) -> int:
        """Just after the entries that one request uses up, with its retries."""
        attempts = 1
        while turn.retries(self._at(place + attempts - 1), attempts):
            attempts += 1
        return place + attempts

    def _past_closing_text(self, place: int) -> int:
        """A script may close the memory model's calls with a text, as it does any others. That text is never sent."""
        return place + 1 if place % len(self.entries) and isinstance(self._at(place), str) else place

    def _at(self, place: int) -> Any:
        return self.entries[place % len(self.entries)]


def parts(entry: Any) -> list[Any]:
    return entry if isinstance(entry, list) else [entry]


def _calls(entry: Any) -> list[ToolCall]:
    return (
        entry.tool_calls if isinstance(entry, Reply) else [part for part in parts(entry) if isinstance(part, ToolCall)]
    )
