"""What is compared with what. Most targets are a ratio of two medians from one run, so they hold on any machine."""

import operator
from typing import NamedTuple

WORKLOADS = {
    "W1": "300 runs at once",
    "W2": "One run at a time",
    "W3": "500 slow runs at once",
    "W4": "One run of 200 tool calls",
    "W5": "10,000 runs on a 20 s model",
    "W6": "300 workflows of ten steps",
    "E": "In one process",
}
CONTENDERS = {
    "ours": "agent-workers",
    "ours-handoff": "agent-workers, local_handoff",
    "dbos": "Bare DBOS",
    "pydantic-dbos": "Pydantic AI on DBOS",
    "temporal": "Temporal",
    "agno": "Agno 1.7",
    "loop": "Plain loop",
}
FIGURES = {
    "runs_per_s": "runs a second",
    "median_ms": "latency, ms",
    "makespan_s": "seconds for all",
    "peak_rss_mb": "workers' memory, MB",
    "total_s": "seconds",
    "row_bytes": "bytes in rows",
    "cpu_ms_per_run": "CPU a run, ms",
}
RELATIONS = {">=": operator.ge, "<=": operator.le, "<": operator.lt}


class Target(NamedTuple):
    workload: str
    figure: str
    subject: str
    relation: str
    bound: float
    peer: str | None = None
    """Without a peer, the bound is on our figure itself."""

    def measured(self, medians):
        """Our median, then the peer's if there is a peer. None unless all of them ran."""
        ran = medians.get(self.workload, {})
        if all(name in ran for name in self.contenders):
            return [ran[name][self.figure] for name in self.contenders]
        return None

    @property
    def contenders(self):
        return (self.subject, self.peer) if self.peer else (self.subject,)

    def met_by(self, ours, theirs=1):
        return RELATIONS[self.relation](ours / theirs, self.bound)


TARGETS = (
    Target("W1", "runs_per_s", "ours", ">=", 3, "temporal"),
    Target("W1", "runs_per_s", "ours", ">=", 1.5, "pydantic-dbos"),
    Target("W1", "runs_per_s", "ours", ">=", 1, "dbos"),
    Target("W1", "runs_per_s", "ours-handoff", ">=", 1.5, "dbos"),
    Target("W2", "median_ms", "ours", "<=", 0.6, "dbos"),
    Target("W2", "median_ms", "ours-handoff", "<=", 0.4, "dbos"),
    Target("W3", "makespan_s", "ours", "<=", 0.8, "dbos"),
    Target("W3", "peak_rss_mb", "ours", "<=", 1, "dbos"),
    Target("W4", "total_s", "ours", "<=", 0.6, "dbos"),
    Target("W4", "row_bytes", "ours", "<=", 1.8, "dbos"),
    Target("W5", "makespan_s", "ours", "<=", 1, "dbos"),
    Target("W5", "peak_rss_mb", "ours", "<", 1500),
    Target("W6", "runs_per_s", "ours", ">=", 1, "dbos"),
    Target("E", "cpu_ms_per_run", "ours", "<", 1, "agno"),
    Target("E", "cpu_ms_per_run", "ours", "<=", 1.4, "loop"),
)


def pairs(workloads, contenders):
    """The pairs of these workloads and contenders that some target needs."""
    needed = {(target.workload, name) for target in TARGETS for name in target.contenders}
    return [(workload, name) for workload in workloads for name in contenders if (workload, name) in needed]
