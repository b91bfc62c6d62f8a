"""Run the contenders in turn for some rounds, and hold their medians against the targets."""

import argparse
import signal
import sys
import time
from datetime import date

from benchmarks import results, targets, trials
from benchmarks.table import print_cpu, print_targets
from tests.support.services import NotInstalled

FULL_ROUNDS = 7


def parse_options():
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    workloads, contenders = list(targets.WORKLOADS), list(targets.CONTENDERS)
    parser.add_argument("workloads", nargs="*", help=f"any of {' '.join(workloads)}; default: all")
    parser.add_argument("--only", type=lambda names: names.split(","), help=f"any of {','.join(contenders)}")
    parser.add_argument("--rounds", type=int, default=FULL_ROUNDS)
    parser.add_argument("--runs", type=int, help="runs in a batch, instead of the workload's own number")
    parser.add_argument(
        "--publish",
        action=argparse.BooleanOptionalAction,
        help=f"replace these pairs' trials in results.json; default: at full size, with {FULL_ROUNDS} rounds or more",
    )
    options = parser.parse_args()

    for given, known in (options.workloads, workloads), (options.only or [], contenders):
        if unknown := [name for name in given if name not in known]:
            parser.error(f"unknown: {', '.join(unknown)} (known: {', '.join(known)})")
    if options.rounds < 1:
        parser.error("--rounds must be at least 1")
    if options.runs is not None and options.runs < 2:
        parser.error("--runs must be at least 2")
    if options.publish and options.runs:
        parser.error("only trials at full size can be published: leave out --runs")
    if options.publish is None:
        options.publish = options.rounds >= FULL_ROUNDS and not options.runs
    options.pairs = targets.pairs(options.workloads or workloads, options.only or contenders)
    if not options.pairs:
        parser.error("no target needs those contenders on those workloads")
    return options


def run_rounds(pairs, count, runs):
    """Every round runs every pair, so that a slow minute on the machine falls on all contenders alike."""
    rounds, today = [], str(date.today())  # one date for all, even if the rounds pass midnight
    with trials.Bench() as bench:
        for number in range(1, count + 1):
            for workload, contender in pairs:
                print(f"round {number}  {workload:2}  {contender:13}", end=" ", flush=True)
                start = time.monotonic()
                try:
                    trial = bench.run(workload, contender, runs)
                    figures = (f"{name}={value}" for name, value in trial["figures"].items())
                    print(*figures, f"({time.monotonic() - start:.0f} s)")
                except (trials.TrialFailed, NotInstalled) as error:
                    trial = {"error": str(error)}
                    print(f"failed: {error}")
                rounds.append({"date": today, "round": number, "workload": workload, "contender": contender, **trial})
    return rounds


def main():
    options = parse_options()
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the servers are stopped
    rounds = run_rounds(options.pairs, options.rounds, options.runs)
    summary = results.summarise(rounds)
    print_cpu(summary["medians"])
    print_targets(summary["targets"])
    results.write(rounds, *results.SCRATCH)
    if options.publish:
        results.publish(rounds)
    return int(any("error" in trial for trial in rounds))


if __name__ == "__main__":
    try:
        sys.exit(main())
    except NotInstalled as error:
        sys.exit(str(error))
