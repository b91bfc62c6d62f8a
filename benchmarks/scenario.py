"""What every contender is asked to do: one tool, and models whose names script their replies (see model_server)."""

import uuid

TWO_CALLS = "c2"
TWO_SLOW_CALLS = "c2-d1000"
TWO_VERY_SLOW_CALLS = "c2-d20000"
LONG_CHAIN = "c200"
MODELS = (TWO_CALLS, TWO_SLOW_CALLS, TWO_VERY_SLOW_CALLS, LONG_CHAIN)

WORKFLOW, STEPS = "ten_steps", 10
"""A job with no model. It passes a count through `add_one`, as a durable step each time."""

_PARAMETERS = {"type": "object", "properties": {"key": {"type": "string"}}, "required": ["key"]}
TOOLS = [
    {"type": "function", "function": {"name": "lookup", "description": "Look a key up.", "parameters": _PARAMETERS}}
]


def lookup(key: str) -> str:
    """Look a key up."""
    return f"value of {key}"


def add_one(count: int) -> int:
    return count + 1


def prompts(count):
    return [uuid.uuid4().hex for _ in range(count)]


def check(job, answer):
    """The answer counts the steps, or the tool results that the model saw, so no contender can skip work unnoticed."""
    count = str(STEPS) if job == WORKFLOW else job.split("-")[0].removeprefix("c")
    if str(answer).split()[:2] != ["done", count]:
        raise AssertionError(f"Wrong answer from {job}: {answer!r}")
