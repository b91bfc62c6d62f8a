"""Waiting on a condition instead of sleeping for a guessed time."""

import time


def wait_until(condition, timeout=30, what="the condition to hold"):
    """Call `condition` until it gives something truthy, and return that."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"Waited {timeout} s for {what}.")
        time.sleep(0.02)
    return value
