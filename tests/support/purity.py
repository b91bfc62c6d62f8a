"""Checks that the machine depends on nothing but its arguments."""

import gc
import random
import sys
from contextlib import contextmanager

from pydantic import TypeAdapter
from pydantic_core import to_json

from agent_core.run.machine import advance
from agent_core.values.outcomes import Outcome
from agent_core.values.state import RunState

OUTCOME = TypeAdapter(Outcome)
_IMPURE_MODULES = {"time", "posix", "io", "_io", "_socket"}


@contextmanager
def outside_world_forbidden():
    """Makes the clock, random numbers, files and sockets raise. Other threads can go on using them."""

    def refuse(frame, event, function):
        if event == "c_call" and (
            function.__module__ in _IMPURE_MODULES
            or isinstance(function.__self__, random.Random)
            or function.__qualname__ in ("datetime.now", "datetime.utcnow")
        ):
            raise AssertionError(f"{frame.f_code.co_filename}:{frame.f_lineno} calls {function.__qualname__}")

    before, was_collecting = sys.getprofile(), gc.isenabled()
    gc.disable()  # an unrelated object's finalizer could close a file in this thread
    sys.setprofile(refuse)
    try:
        yield
    finally:
        sys.setprofile(before)
        if was_collecting:
            gc.enable()


def as_bytes(decision):
    output = [decision.state, decision.effects, decision.events, decision.records, decision.awaits, decision.memos]
    return to_json([*output, decision.given_up, decision.abandoned, decision.settled])


def advance_twice(agent, state, outcome, limits, *, now):
    """Stands in for `advance`. Repeats it on copies, with the outside world forbidden, and compares the results."""
    copies = RunState.model_validate_json(state.to_json()), OUTCOME.validate_json(OUTCOME.dump_json(outcome))
    decision = advance(agent, state, outcome, limits, now=now)
    with outside_world_forbidden():
        repeated = advance(agent, *copies, limits, now=now)
    assert as_bytes(repeated) == as_bytes(decision)
    return decision
