"""Puts runs through three real workers while processes, servers and the network fail, and checks the promises."""

import argparse
import logging
import shutil
import sys
import tempfile

from tests.chaos.faults import LAYOUTS
from tests.chaos.trial import run_trial

parser = argparse.ArgumentParser(prog="make chaos", description=__doc__)
parser.add_argument("--runs", type=int, default=1000, help="there are more if the faults need more")
parser.add_argument("--seed", type=int, default=1)
parser.add_argument("--lease", type=float, default=5, help="in seconds")
parser.add_argument("--local-handoff", action="store_true")
parser.add_argument("--layout", choices=LAYOUTS, action="append", help="only the faults of this kind of cluster")
options = parser.parse_args()
if options.runs < 1 or options.lease < 1:
    parser.error("--runs and --lease must be at least 1")

folder = tempfile.mkdtemp(prefix="chaos-")
logging.basicConfig(filename=f"{folder}/callers.log", format="%(asctime)s %(message)s")
settings = {"lease_seconds": options.lease, "local_handoff": options.local_handoff}
layouts = dict.fromkeys(options.layout or LAYOUTS)
report = run_trial(folder, count=options.runs, seed=options.seed, layouts=layouts, **settings)
slow = [
    f"{fault.name}: recovery took over {allowed:g} s"
    for fault, seconds in report.recoveries
    if seconds > (allowed := fault.seconds_allowed(options.lease))
]
print("\n".join(f"{name}: {total:,}" for name, total in report.totals.items()))
if problems := report.violations + slow:
    sys.exit("\n".join([*problems[:30], f"FAILED, with {len(problems)} problems. The logs are in {folder}."]))
shutil.rmtree(folder)
print("Every promise held.")
