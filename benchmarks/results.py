"""Trials as a file: their medians, the targets that they settle, and the chart."""

import json
import os
import platform
import statistics
from pathlib import Path

import psutil

from benchmarks import chart
from benchmarks.targets import CONTENDERS, TARGETS, WORKLOADS
from tests.support.services import CACHE

ROOT = Path(__file__).resolve().parents[1]
PUBLISHED = ROOT / "benchmarks/results.json", ROOT / "docs/performance.svg"
SCRATCH = CACHE / "results.json", CACHE / "performance.svg"


def summarise(rounds):
    """The machine's speed drifts, so a target is settled only by contenders that were measured on the same day."""
    finished = {}
    for trial in rounds:
        if "figures" in trial:
            finished.setdefault(trial["workload"], {}).setdefault(trial["contender"], []).append(trial)
    medians = {work: {name: _medians(trials) for name, trials in ran.items()} for work, ran in finished.items()}
    dates = {work: {name: trials[0]["date"] for name, trials in ran.items()} for work, ran in finished.items()}
    verdicts = []
    for target in TARGETS:
        measured = target.measured(medians)
        if measured and len({dates[target.workload][name] for name in target.contenders}) == 1:
            verdicts.append({**target._asdict(), "measured": measured, "met": target.met_by(*measured)})
    return {"medians": medians, "dates": dates, "targets": verdicts}


def write(rounds, results_file, chart_file):
    summary = summarise(rounds)
    results = {"machine": _describe_machine(), **summary, "rounds": rounds}
    drawing = chart.draw(summary["medians"], summary["dates"])
    for file, text in (results_file, json.dumps(results, indent=2)), (chart_file, drawing):
        file.parent.mkdir(exist_ok=True)
        file.write_text(text + "\n")
        print(f"Wrote {os.path.relpath(file)}")


def publish(rounds, files=PUBLISHED):
    """Replaces the published trials of the pairs that ran, and keeps the rest. Leaves out a workload that failed."""
    failed = {trial["workload"] for trial in rounds if "error" in trial}
    if new := [trial for trial in rounds if trial["workload"] not in failed]:
        old, replaced = json.loads(files[0].read_text()), set(map(_pair, new))
        # A file with one date for all its trials has it at the top.
        kept = [{"date": old.get("date"), **trial} for trial in old["rounds"] if _pair(trial) not in replaced]
        write(sorted(kept + new, key=_pair), *files)
    if failed:
        print(f"Not published, since a trial failed: {', '.join(sorted(failed))}")


def _pair(trial):
    return list(WORKLOADS).index(trial["workload"]), list(CONTENDERS).index(trial["contender"])


def _medians(trials):
    return {name: statistics.median(trial["figures"][name] for trial in trials) for name in trials[0]["figures"]}


def _describe_machine():
    return {
        "system": f"{platform.system()} {platform.machine()}",
        "cores": os.cpu_count(),
        "memory_gb": round(psutil.virtual_memory().total / 2**30),
        "python": platform.python_version(),
    }
