"""The targets as a table for the terminal."""

from rich import box
from rich.console import Console
from rich.table import Column, Table

from benchmarks.targets import FIGURES, TARGETS


def print_targets(medians):
    numbers = (Column(heading, justify="right") for heading in ("Ours", "Peer", "Ratio"))
    table = Table("Work", "Target", *numbers, "", box=box.SIMPLE_HEAD)
    for target in TARGETS:
        if measured := target.measured(medians):
            ours, theirs = measured
            table.add_row(
                f"{target.workload} {FIGURES[target.figure]}",
                f"{target.subject} {target.relation} {target.bound}x {target.peer}",
                short(ours),
                short(theirs),
                f"{ours / theirs:.2f}",
                "[green]met" if target.met_by(ours / theirs) else "[red]missed",
            )
    Console(width=110).print(table if table.rows else "No target had both of its sides measured.")


def short(value):
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"
