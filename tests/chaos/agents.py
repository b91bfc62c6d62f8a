"""What the workers serve. Executions go to a file in their folder, where no fault can take them back."""

import json
import os
import random
import time
from contextvars import ContextVar

from agent_workers import logs
from tests.chaos import workload

_LOG = os.open("executions.log", os.O_WRONLY | os.O_APPEND | os.O_CREAT)
_request_text = ContextVar("request_text")


def report(kind, name, attempt):
    step = logs._step.get()
    claim = {"run": step.run, "effect": step.effect, "claim": step.number, "claimed_at": step.started_at}
    marks = sorted(workload.marks_in(_request_text.get() if kind == "model" else name))
    line = json.dumps({"kind": kind, "name": name, "attempt": attempt, "marks": marks, **claim})
    os.write(_LOG, f"{line}\n".encode())
    if kind not in ("model", "entry"):  # so that a fault finds tools at work
        time.sleep(random.Random(name).uniform(0.05, 0.4))


def watched(respond):
    """Notes all that the model is sent. No two answers start alike, so a reader can't get by with a lost one."""

    def respond_anew(request):
        _request_text.set(" ".join(message.to_json() for message in request.messages))
        reply = respond(request)
        return reply.replace("Run", f"Run#{random.randrange(10**6)}", 1) if isinstance(reply, str) else reply

    return respond_anew


leader, relay = workload.build(report, wait_seconds=0.3, seconds_per_word=0.02, wrap_model=watched)
