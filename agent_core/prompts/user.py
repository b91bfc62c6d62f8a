"""The user message."""

from __future__ import annotations

import json
from collections.abc import Callable
from typing import Any

from pydantic_core import to_jsonable_python

from agent_core.definition.fields import Definition
from agent_core.prompts.placeholders import fill
from agent_core.values.messages import Message
from agent_core.values.request import RunInput, as_content


def user_message(
    agent: Definition, given: RunInput, hits: list[Any] | None, call: Callable[..., Any]
) -> Message | None:
    words: Any = given.message
    if callable(agent.user_message):
        words = call(agent.user_message, message=given.message, references=hits)
    elif isinstance(agent.user_message, str):
        words = fill(agent, agent.user_message)
    elif agent.user_message is not None:
        words = agent.user_message
    elif isinstance(words, str) and agent.create_default_user_message:
        words = _followed_up(agent, words, hits)

    if words is None and not given.media:
        return None
    if isinstance(words, Message) or (isinstance(words, dict) and "role" in words):
        message = Message.model_validate(words)
    else:
        message = Message(role=agent.user_message_role, content=as_content(words or ""))
    media = {name: [*(getattr(message, name) or ()), *items] for name, items in given.media.items()}
    return message.model_copy(update={**media, "from_history": False, "keep_in_history": True})


def _followed_up(agent: Definition, text: str, hits: list[Any] | None) -> str:
    if hits:
        text += f"\n\nThese passages from the knowledge base may help:\n{render_hits(agent, hits)}"
    if agent.add_context and agent.context:
        text += f"\n\nContext:\n{json.dumps(plain(agent.context), indent=2, ensure_ascii=False)}"
    return text


def render_hits(agent: Definition, hits: list[Any]) -> str:
    if agent.references_format == "json":
        return json.dumps(hits, indent=2, ensure_ascii=False)
    import yaml

    return yaml.safe_dump(hits, allow_unicode=True, sort_keys=False)


def plain(value: Any) -> Any:
    """Converts to JSON values. An unknown object becomes its class's name, since its repr may hold a password."""
    return to_jsonable_python(value, fallback=lambda unknown: f"<{type(unknown).__name__}>")
