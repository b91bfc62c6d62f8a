"""The count of a batch's results, and what it leaves the user to do."""

from __future__ import annotations

from collections import Counter

from agent_core import RunStatus
from agent_core.support.amounts import counted
from agent_core.values.failure import with_status
from agent_core.values.usage import ModelUsage
from agent_workers.cli.batch.lines import SKIPPED, WHY_SKIPPED, Line, Result
from agent_workers.cli.shared.following import PAUSED_EXIT
from agent_workers.cli.shared.output import remark
from agent_workers.inspection.wording import with_cost

_RARE = (RunStatus.paused.value, RunStatus.cancelled.value, SKIPPED)


class Tally:
    def __init__(self, noun: str) -> None:
        self._noun = noun
        self._statuses: Counter[str] = Counter()
        self._tokens = self._cut_short = 0
        self._used = ModelUsage()
        self._first_failure = self._first_skip = ""

    @property
    def lines(self) -> int:
        return self._statuses.total()

    def add(self, line: Line, result: Result) -> None:
        self._statuses[result["status"]] += 1
        tokens = result.get("tokens", 0)
        if tokens or result["status"] == RunStatus.completed:  # any other line has made no request
            self._used += ModelUsage(requests=1, cost=result.get("cost"))
        self._tokens += tokens
        self._cut_short += result.get("finish_reason") == "length"
        if "error" in result and not self._first_failure:
            cause = with_status(result["error"]["message"], result["error"].get("http_status"))
            self._first_failure = f"{self._noun.title()} {line.number} failed: {cause}"
        if result["status"] == SKIPPED and not self._first_skip:
            self._first_skip = f"Row {line.number} was skipped. {WHY_SKIPPED}"

    def advise(self, cut_short_mark: str) -> int:
        """Prints what is left to do, and returns the exit code."""
        if self._cut_short:
            cut = counted(self._cut_short, "answer")
            remark(f"The model's token limit cut {cut} short. Look for {cut_short_mark}.", "yellow")
        if self._first_skip:
            remark(self._first_skip, "yellow")
        if self._first_failure:
            remark(self._first_failure, "red")
            remark("The same command retries only the failures.")
        if self._statuses[RunStatus.paused]:
            remark("Answer the paused runs with `agent-workers runs approve`. The same command then collects them.")
        if self._first_failure or self._statuses[RunStatus.cancelled]:
            return 1
        return PAUSED_EXIT if self._statuses[RunStatus.paused] else 0

    def __str__(self) -> str:
        counts = self._statuses
        rare = [f"{counts[each]:,} {each.lower()}" for each in _RARE if counts[each]]
        usual = [counted(counts[RunStatus.completed], "answer"), counted(counts[RunStatus.error], "failure")]
        return with_cost(", ".join([*usual, *rare, counted(self._tokens, "token")]), self._used.cost)
