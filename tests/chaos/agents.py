"""What the workers serve. Executions go to a file in their folder, where no fault can take them back."""

import os
import random
import time

from tests.chaos.workload import build

_LOG = os.open("executions.log", os.O_WRONLY | os.O_APPEND | os.O_CREAT)


def report(kind, name, attempt):
    os.write(_LOG, f"{kind} {name} {attempt}\n".encode())
    if kind != "model":  # so that a fault finds tools at work
        time.sleep(random.Random(name).uniform(0.05, 0.4))


leader = build(report, seconds_per_word=0.02)
