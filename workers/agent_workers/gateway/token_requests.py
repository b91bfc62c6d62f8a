"""What a token may put in a request. The lists say what is allowed, so a new option is closed until it is added."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, NoReturn

from fastapi import HTTPException

from agent_core import Message
from agent_core.values.limits import Limits
from agent_core.values.messages import MEDIA_FIELDS
from agent_core.values.request import RunInput
from agent_core.values.shape import Shape
from agent_workers.client.request import RunRequest
from agent_workers.ledger.directory import Profile

_IDS = ("user_id", "session_id", "idempotency_key", "run_id")
_OPTIONS = ("message", "stream", "stream_intermediate_steps", "markdown", "on_busy", *_IDS, *MEDIA_FIELDS)
_OF_A_MESSAGE = ("role", "content", "created_at", *MEDIA_FIELDS)
_FILTERS = ("agent", "status", "session_id", "user_id", "waiting", "since", "until", "text")


def check(request: RunRequest, user_id: str, profile: Profile, limits: Limits) -> None:
    """Raises a 403 unless the request holds only what the user may say for themselves."""
    _require_only(request, _OPTIONS)
    if request.user_id not in (None, user_id):
        _refuse("set user_id to another user")
    given = request.input(profile.limits or limits, for_workflow=profile.is_workflow)
    _require_content(given)
    if isinstance(message := given.message, Message):
        if message.role != "user":
            _refuse('send a message whose role isn\'t "user"')
        _require_only(message, _OF_A_MESSAGE, "a message's ")
        _require_content(message)
    content = message.content if isinstance(message, Message) else message
    if isinstance(content, list) and not all(map(_is_text, content)):
        _refuse("send a message with parts other than text. Send media as images, audio, videos or files")


def check_filters(names: Iterable[str]) -> None:
    for name in names:
        if name not in _FILTERS:
            _refuse(f"filter by {name}")


def _require_only(given: Shape, allowed: Iterable[str], whose: str = "") -> None:
    """A default passes, since the Python client sends those."""
    for name, field in type(given).model_fields.items():
        if name not in allowed and getattr(given, name) != field.default:
            _refuse(f"set {whose}{name}")


def _require_content(given: RunInput | Message) -> None:
    """A model's server would fetch a URL from its own network, or read it with the operator's credentials."""
    for name in MEDIA_FIELDS:
        if any(item.url is not None and not item.url.startswith("data:") for item in getattr(given, name) or ()):
            _refuse(f"send {name} by url. Send their content, or a data: URL")


def _is_text(part: Any) -> bool:
    is_part = isinstance(part, dict) and part.keys() == {"type", "text"} and part["type"] == "text"
    return isinstance(part["text"] if is_part else part, str)


def _refuse(what: str) -> NoReturn:
    raise HTTPException(403, f"A token can't {what}.")
