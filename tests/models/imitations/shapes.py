"""Requests and replies in terms that belong to no API."""

import base64
import hashlib
import json
from dataclasses import dataclass, field
from functools import cache

from pydantic import TypeAdapter

from tests.models.wire import plain

INPUT, CACHED, OUTPUT, THOUGHT = 1000, 600, 50, 20
"""The tokens of every reply. The input includes the cached ones, and the output those of thinking."""


class Refuse(Exception):
    pass


@dataclass
class Say:
    text: str = ""
    calls: list = field(default_factory=list)
    """Pairs of a name and its arguments."""
    thinking: str = ""
    cut: bool = False


@dataclass
class Seen:
    model: str
    streamed: bool
    system: str = ""
    said: list = field(default_factory=list)
    """The user's texts and the model's, in order."""
    calls: list = field(default_factory=list)
    results: list = field(default_factory=list)
    thinking: list = field(default_factory=list)
    """The thinking that came back with a good signature."""
    media: list = field(default_factory=list)
    """Pairs of a type and its bytes or address."""
    tools: list = field(default_factory=list)
    forced: str | None = None
    schema: dict | None = None
    api: object = None
    prompt: object = None
    """What a signature is bound to, besides the thinking."""


def sign(*signed):
    return base64.urlsafe_b64encode(hashlib.sha256(json.dumps(signed, sort_keys=True).encode()).digest()).decode()


def pieces(text):
    return [text[at : at + 4] for at in range(0, len(text), 4)]


def media_at(url):
    head, _, data = url.partition(";base64,")
    return (head.removeprefix("data:"), base64.b64decode(data)) if data else ("url", url)


def checked(kind, value):
    """The value, once it has passed as one of an SDK's types."""
    adapter(kind).validate_python(value)
    return value


@cache
def adapter(kind):
    return TypeAdapter(kind)


def failure(status, body):
    return plain(body, status, {"Retry-After": "0"} if status == 429 else None)
