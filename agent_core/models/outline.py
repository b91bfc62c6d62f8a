"""The order of a reply's parts, and those that only its own model understands, such as signed thinking.

The text and the calls are in the message already, so an outline holds only their places.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator

from agent_core.models.lenient_json import Json
from agent_core.values.messages import Message


def verbatim(part: Json) -> Json:
    return {"part": part}


def text_place(text: str, attached: Json | None = None) -> Json:
    return {"length": len(text), "attached": attached or {}}


def call_place(attached: Json | None = None) -> Json:
    return {"attached": attached or {}}


def replay(
    outline: list[Json], message: Message, as_text: Callable[[str], Json], as_call: Callable[[Json], Json]
) -> Iterator[Json]:
    """The parts of an assistant's message. Without an outline, they are its text and then its calls."""
    text, calls = message.text, iter(message.tool_calls or ())
    for entry in outline:
        if "part" in entry:
            yield entry["part"]
        elif "length" in entry:
            piece, text = text[: entry["length"]], text[entry["length"] :]
            yield as_text(piece) | entry["attached"]
        elif call := next(calls, None):
            yield as_call(call) | entry["attached"]
    if text:
        yield as_text(text)
    yield from map(as_call, calls)
