"""The overview: charts of a tenant's runs over a period, what fails most, and the workers."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import partial
from typing import NamedTuple

from fastapi import Request, Response

from agent_core import RunStatus
from agent_core.support.amounts import counted, money
from agent_core.support.concurrency import in_thread
from agent_workers.gateway.roles import needs
from agent_workers.inspection.wording import duration
from agent_workers.ledger import failures, fleet, history, usage
from agent_workers.ledger.history import Span
from agent_workers.ledger.usage_totals import DAY, rounded
from agent_workers.ui.charts import Chart, Figure, Series, Unit, round_steps
from agent_workers.ui.formats import status_name
from agent_workers.ui.rendering import link, render
from agent_workers.ui.signin import VisitorBackend, new_router
from agent_workers.ui.top_bar import top_bar

router = new_router()

_HOUR = 3600
_MOST_FAILING = 10


class _Period(NamedTuple):
    seconds: int
    width: int
    """The seconds in a column."""
    format: str
    """How the horizontal axis names a time."""


_PERIODS = {
    "hour": _Period(_HOUR, 120, "%H:%M"),
    "day": _Period(DAY, _HOUR, "%H:%M"),
    "month": _Period(30 * DAY, DAY, "%b %d"),
}
_OUTCOMES = [RunStatus[name] for name in ("completed", "error", "cancelled", "paused", "running", "pending")]
_CLOCK_STEPS = [size * each for size in (1, 60) for each in (1, 2, 5, 10, 15, 30)] + [_HOUR * n for n in (1, 2, 6, 12)]
_RUNS = Unit("runs", round_steps(0), "{:,.0f}".format)
_TIME = Unit("per run", [*round_steps(-3)[:9], *_CLOCK_STEPS, *(DAY * days for days in round_steps(0))], duration)
_DOLLARS = Unit("US dollars", round_steps(-5), lambda dollars: money(dollars).removesuffix(".00"))


@router.get("/overview")
@needs("viewer")
def overview(request: Request, backend: VisitorBackend, period: str = "day") -> Response:
    if period not in _PERIODS:
        raise ValueError(f"There is no period {period[:50]!r}. They are: {', '.join(_PERIODS)}.")
    ledger, tenant, (seconds, width, time_format) = backend.ledger, backend.tenant, _PERIODS[period]
    spans = history.spans(ledger, seconds, width)
    charts = _Charts(spans, partial(link, request))
    # These two read other tables than the rest do, and take as long.
    costs = in_thread(partial(usage.costs, ledger, tenant, [span.start for span in spans]))
    failing = in_thread(partial(failures.commonest, ledger, tenant, charts.whole, _MOST_FAILING))
    return render(
        request,
        "overview.html",
        **top_bar(request, backend),
        period=period,
        periods=list(_PERIODS),
        whole=charts.whole,
        times=[_time(span.start).strftime(time_format) for span in spans],
        outcomes=charts.outcomes(history.outcomes(ledger, tenant, spans)),
        durations=charts.durations(history.durations(ledger, tenant, spans)),
        backlog=charts.backlog(history.backlog(ledger, tenant, spans)),
        cost=charts.cost(costs.result()),
        failing=failing.result(),
        submitted=partial(charts.submitted, charts.whole),
        heartbeats=fleet.heartbeats(ledger),
    )


@dataclass(frozen=True)
class _Charts:
    """Puts each figure into words, and gives it the filters that find the runs which it counts."""

    spans: list[Span]
    link: Callable[..., str]

    @property
    def whole(self) -> Span:
        return Span(self.spans[0].start, self.spans[-1].end)

    def submitted(self, span: Span, **filters: str) -> str:
        return self.link(**filters, since=_iso(span.start), until=_iso(span.end))

    def outcomes(self, counts: list[dict[str, int]]) -> Chart:
        def series(status: RunStatus) -> Series:
            def figure(span: Span, count: int) -> Figure | None:
                return _runs(count, self.submitted(span, status=status.value)) if count else None

            its = [each.get(status.value, 0) for each in counts]
            figures = list(map(figure, self.spans, its))
            return Series(status_name(status), status.lower(), figures, figure(self.whole, sum(its)))

        return Chart("Runs by outcome", "bars", _RUNS, self._columns, list(map(series, _OUTCOMES)))

    def durations(self, found: list[dict[float, float]]) -> Chart:
        def series(name: str, style: str, share: float) -> Series:
            def figure(span: Span, seconds: dict[float, float]) -> Figure | None:
                href = self.submitted(span, status=RunStatus.completed.value)
                return Figure(seconds[share], duration(seconds[share]), href) if seconds else None

            return Series(name, style, list(map(figure, self.spans, found)))

        both = [series("95th percentile", "slowest", history.P95), series("Median", "median", history.MEDIAN)]
        return Chart("Time to finish", "lines", _TIME, self._columns, both)

    def backlog(self, counts: list[int]) -> Chart:
        ends = [span.end for span in self.spans]
        figures = [_runs(count, self.link(unfinished_at=_iso(end))) for end, count in zip(ends, counts, strict=True)]
        now = figures[-1]._replace(text=f"{figures[-1].text} now")
        series = Series("Unfinished", "backlog", figures if any(counts) else [None] * len(counts), now)
        return Chart("Backlog", "lines", _RUNS, [f"{_time(end):%b %d %H:%M}" for end in ends], [series], at_ends=True)

    def cost(self, costs: list[usage.Cost]) -> Chart:
        def charged(span: Span) -> str:
            return self.link(charged_since=_iso(span.start), charged_until=_iso(span.end))

        def known(span: Span, cost: usage.Cost) -> Figure | None:
            return Figure(cost.dollars, money(cost.dollars), charged(span)) if cost.dollars else None

        def unknown(span: Span, cost: usage.Cost) -> Figure | None:
            return Figure(0, counted(cost.unpriced, "request"), charged(span)) if cost.unpriced else None

        total = usage.Cost(rounded(sum(each.dollars for each in costs)), sum(each.unpriced for each in costs))
        series = [Series("Known cost", "cost", list(map(known, self.spans, costs)), known(self.whole, total))]
        if unpriced := unknown(self.whole, total):
            series.append(Series("Price unknown", "unpriced", list(map(unknown, self.spans, costs)), unpriced))
        return Chart("Cost", "bars", _DOLLARS, self._columns, series)

    @property
    def _columns(self) -> list[str]:
        return [
            f"{_time(start):%b %d}" if end - start == DAY else f"{_time(start):%b %d %H:%M} to {_time(end):%H:%M}"
            for start, end in self.spans
        ]


def _runs(count: int, href: str) -> Figure:
    return Figure(count, counted(count, "run"), href)


def _time(seconds: float) -> datetime:
    return datetime.fromtimestamp(seconds, UTC)


def _iso(seconds: float) -> str:
    return _time(seconds).isoformat(timespec="milliseconds" if seconds % 1 else "seconds").replace("+00:00", "Z")
