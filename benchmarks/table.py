"""The medians as tables for the terminal."""

from rich import box
from rich.console import Console
from rich.table import Column, Table

from benchmarks.targets import FIGURES

CPU_PARTS = {
    "workers_cpu_ms": "Workers",
    "caller_cpu_ms": "Caller",
    "postgres_cpu_ms": "PostgreSQL",
    "redis_cpu_ms": "Redis",
    "model_cpu_ms": "Model",
    "temporal_cpu_ms": "Temporal",
}


def print_targets(verdicts):
    table = Table("Work", "Target", *_numbers("Ours", "Peer", "Ratio"), "", box=box.SIMPLE_HEAD)
    for verdict in verdicts:
        peer, measured = verdict["peer"], verdict["measured"]
        bound = f"{verdict['bound']}x {peer}" if peer else short(verdict["bound"])
        comparison = (short(measured[1]), f"{measured[0] / measured[1]:.2f}") if peer else ("", "")
        table.add_row(
            f"{verdict['workload']} {FIGURES[verdict['figure']]}",
            f"{verdict['subject']} {verdict['relation']} {bound}",
            short(measured[0]),
            *comparison,
            "[green]met" if verdict["met"] else "[red]missed",
        )
    Console(width=110).print(table if table.rows else "No target had both of its sides measured.")


def print_cpu(medians):
    """Each column is a median of its own, so the parts need not add up exactly."""
    table = Table("Work", "CPU a run, ms", *_numbers("All", *CPU_PARTS.values()), box=box.SIMPLE_HEAD)
    for workload, ran in medians.items():
        for contender, figures in ran.items():
            parts = (figures.get(name) for name in ("cpu_ms_per_run", *CPU_PARTS))
            table.add_row(workload, contender, *("" if part is None else short(part) for part in parts))
    Console(width=110).print(table)


def _numbers(*headings):
    return (Column(heading, justify="right") for heading in headings)


def short(value):
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"
