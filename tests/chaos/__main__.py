"""Puts runs through three real workers while processes and servers are killed, and checks the promises."""

import argparse
import shutil
import sys
import tempfile

from tests.chaos.trial import run_trial

SLACK_SECONDS = 5

parser = argparse.ArgumentParser(prog="make chaos", description=__doc__)
parser.add_argument("--runs", type=int, default=1000)
parser.add_argument("--seed", type=int, default=1)
parser.add_argument("--lease", type=float, default=5, help="in seconds")
parser.add_argument("--local-handoff", action="store_true")
options = parser.parse_args()
if options.runs < 1 or options.lease < 1:
    parser.error("--runs and --lease must be at least 1")

folder = tempfile.mkdtemp(prefix="chaos-")
report = run_trial(
    folder, count=options.runs, seed=options.seed, lease_seconds=options.lease, local_handoff=options.local_handoff
)
allowed = options.lease + SLACK_SECONDS
slow = [f"{fault}: recovery took over {allowed:g} s" for fault, seconds in report.recoveries if seconds > allowed]
print(", ".join(f"{name}: {total:,}" for name, total in report.totals.items()))
if problems := report.violations + slow:
    sys.exit("\n".join([*problems[:30], f"FAILED, with {len(problems)} problems. The workers' logs are in {folder}."]))
shutil.rmtree(folder)
print("Every promise held.")
