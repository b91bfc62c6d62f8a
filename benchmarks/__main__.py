"""Run the contenders in turn for some rounds, and hold their medians against the targets."""

import argparse
import json
import os
import platform
import signal
import statistics
import sys
from datetime import date

import psutil

from benchmarks import chart, targets, trials
from benchmarks.table import print_targets
from tests.support.services import CACHE, NotInstalled

FULL_ROUNDS = 3


def parse_options():
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    workloads, contenders = list(targets.WORKLOADS), list(targets.CONTENDERS)
    parser.add_argument("workloads", nargs="*", help=f"any of {' '.join(workloads)}; default: all")
    parser.add_argument("--only", type=lambda names: names.split(","), help=f"any of {','.join(contenders)}")
    parser.add_argument("--rounds", type=int, default=FULL_ROUNDS)
    options = parser.parse_args()

    for given, known in (options.workloads, workloads), (options.only or [], contenders):
        if unknown := [name for name in given if name not in known]:
            parser.error(f"unknown: {', '.join(unknown)} (known: {', '.join(known)})")
    if options.rounds < 1:
        parser.error("--rounds must be at least 1")
    options.pairs = targets.pairs(options.workloads or workloads, options.only or contenders)
    if not options.pairs:
        parser.error("no target needs those contenders on those workloads")
    return options


def run_rounds(pairs, count):
    """Every round runs every pair, so that a slow minute on the machine falls on all contenders alike."""
    rounds = []
    with trials.Bench() as bench:
        for number in range(1, count + 1):
            for workload, contender in pairs:
                print(f"round {number}  {workload:2}  {contender:13}", end=" ", flush=True)
                try:
                    trial = bench.run(workload, contender)
                    print(*(f"{name}={value}" for name, value in trial["figures"].items()))
                except (trials.TrialFailed, NotInstalled) as error:
                    trial = {"error": str(error)}
                    print(f"failed: {error}")
                rounds.append({"round": number, "workload": workload, "contender": contender, **trial})
    return rounds


def medians_of(rounds):
    """Workload to contender to figure to its median, over the trials that finished."""
    medians = {}
    for workload, contender in dict.fromkeys((trial["workload"], trial["contender"]) for trial in rounds):
        same = [trial for trial in rounds if (trial["workload"], trial["contender"]) == (workload, contender)]
        if finished := [trial["figures"] for trial in same if "figures" in trial]:
            figures = {name: statistics.median(each[name] for each in finished) for name in finished[0]}
            medians.setdefault(workload, {})[contender] = figures
    return medians


def describe_machine():
    return {
        "system": f"{platform.system()} {platform.machine()}",
        "cores": os.cpu_count(),
        "memory_gb": round(psutil.virtual_memory().total / 2**30),
        "python": platform.python_version(),
    }


def main():
    options = parse_options()
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the servers are stopped
    rounds = run_rounds(options.pairs, options.rounds)
    medians = medians_of(rounds)
    print_targets(medians)

    # Only a whole, clean run may replace the published figures.
    failed = any("error" in trial for trial in rounds)
    if options.workloads or options.only or options.rounds < FULL_ROUNDS or failed:
        results_file, chart_file = CACHE / "results.json", CACHE / "performance.svg"
    else:
        results_file, chart_file = trials.ROOT / "benchmarks/results.json", trials.ROOT / "docs/performance.svg"
    results = {"date": str(date.today()), "machine": describe_machine(), "medians": medians, "rounds": rounds}
    for file, text in (results_file, json.dumps(results, indent=2)), (chart_file, chart.draw(medians)):
        file.parent.mkdir(exist_ok=True)
        file.write_text(text + "\n")
        print(f"Wrote {file.relative_to(trials.ROOT)}")
    return int(failed)


if __name__ == "__main__":
    try:
        sys.exit(main())
    except NotInstalled as error:
        sys.exit(str(error))
