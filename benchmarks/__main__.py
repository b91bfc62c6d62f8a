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
from benchmarks.table import print_cpu, print_targets
from tests.support.services import CACHE, NotInstalled

FULL_ROUNDS = 7
PUBLISHED = trials.ROOT / "benchmarks/results.json", trials.ROOT / "docs/performance.svg"
SCRATCH = CACHE / "results.json", CACHE / "performance.svg"


def parse_options():
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    workloads, contenders = list(targets.WORKLOADS), list(targets.CONTENDERS)
    parser.add_argument("workloads", nargs="*", help=f"any of {' '.join(workloads)}; default: all")
    parser.add_argument("--only", type=lambda names: names.split(","), help=f"any of {','.join(contenders)}")
    parser.add_argument("--rounds", type=int, default=FULL_ROUNDS)
    parser.add_argument("--runs", type=int, help="runs in a batch, instead of the workload's own number")
    options = parser.parse_args()

    for given, known in (options.workloads, workloads), (options.only or [], contenders):
        if unknown := [name for name in given if name not in known]:
            parser.error(f"unknown: {', '.join(unknown)} (known: {', '.join(known)})")
    if options.rounds < 1:
        parser.error("--rounds must be at least 1")
    if options.runs is not None and options.runs < 2:
        parser.error("--runs must be at least 2")
    options.pairs = targets.pairs(options.workloads or workloads, options.only or contenders)
    if not options.pairs:
        parser.error("no target needs those contenders on those workloads")
    return options


def run_rounds(pairs, count, runs):
    """Every round runs every pair, so that a slow minute on the machine falls on all contenders alike."""
    rounds = []
    with trials.Bench() as bench:
        for number in range(1, count + 1):
            for workload, contender in pairs:
                print(f"round {number}  {workload:2}  {contender:13}", end=" ", flush=True)
                try:
                    trial = bench.run(workload, contender, runs)
                    print(*(f"{name}={value}" for name, value in trial["figures"].items()))
                except (trials.TrialFailed, NotInstalled) as error:
                    trial = {"error": str(error)}
                    print(f"failed: {error}")
                rounds.append(
                    {"date": str(date.today()), "round": number, "workload": workload, "contender": contender, **trial}
                )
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


def write(rounds, results_file, chart_file):
    medians = medians_of(rounds)
    results = {"machine": describe_machine(), "medians": medians, "rounds": rounds}
    for file, text in (results_file, json.dumps(results, indent=2)), (chart_file, chart.draw(medians)):
        file.parent.mkdir(exist_ok=True)
        file.write_text(text + "\n")
        print(f"Wrote {file.relative_to(trials.ROOT)}")


def publish(rounds):
    """Replaces the published trials of these workloads, and keeps those of the others."""
    replaced = {trial["workload"] for trial in rounds}
    kept = [trial for trial in json.loads(PUBLISHED[0].read_text())["rounds"] if trial["workload"] not in replaced]
    write(sorted(kept + rounds, key=lambda trial: list(targets.WORKLOADS).index(trial["workload"])), *PUBLISHED)


def main():
    options = parse_options()
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the servers are stopped
    rounds = run_rounds(options.pairs, options.rounds, options.runs)
    medians = medians_of(rounds)
    print_cpu(medians)
    print_targets(medians)
    write(rounds, *SCRATCH)

    # A workload is published only if all its contenders ran at full size, for all the rounds, and none failed.
    failed = {trial["workload"] for trial in rounds if "error" in trial}
    clean = [trial for trial in rounds if trial["workload"] not in failed]
    if clean and options.rounds >= FULL_ROUNDS and not options.only and not options.runs:
        publish(clean)
    return int(bool(failed))


if __name__ == "__main__":
    try:
        sys.exit(main())
    except NotInstalled as error:
        sys.exit(str(error))
