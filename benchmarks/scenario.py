"""What every contender is asked to do: one tool, and models whose names script their replies (see model_server)."""

import uuid

TWO_CALLS = "c2"
TWO_SLOW_CALLS = "c2-d1000"
LONG_CHAIN = "c200"
MODELS = (TWO_CALLS, TWO_SLOW_CALLS, LONG_CHAIN)

_PARAMETERS = {"type": "object", "properties": {"key": {"type": "string"}}, "required": ["key"]}
TOOLS = [
    {"type": "function", "function": {"name": "lookup", "description": "Look a key up.", "parameters": _PARAMETERS}}
]


def lookup(key: str) -> str:
    """Look a key up."""
    return f"value of {key}"


def prompts(count):
    return [uuid.uuid4().hex for _ in range(count)]


def check(model, answer):
    """The answer counts the tool results that the model saw, so no contender can skip work unnoticed."""
    calls = model.split("-")[0].removeprefix("c")
    if str(answer).split()[:2] != ["done", calls]:
        raise AssertionError(f"Wrong answer from {model}: {answer!r}")
