"""The model that a "provider:id" names, and that of an agent which names none."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache
from typing import overload

from agent_core.models.base import Model
from agent_core.models.names import CURRENT, chosen_id
from agent_core.models.providers import OPENAI, configured_address, provider_at


class _NoName(ValueError, TypeError):
    """It is a `TypeError` too, as release 0.1.0 raised for any text."""


def default_model() -> Model:
    provider, colon, _ = chosen_id().lower().partition(":")
    # "mistral:7b" is also the id of a model in Ollama, whose prompts must not go to Mistral.
    if colon and provider in _makers() and not (provider == "mistral" and configured_address()):
        return as_model(chosen_id())
    # Release 0.1.0's default id goes to any address that is set, and that model is on Chat Completions.
    return _makers()["openai-chat" if configured_address() and not chosen_id() else "openai"]()


@overload
def as_model(given: Model | str, subject: str = ...) -> Model: ...
@overload
def as_model(given: None, subject: str = ...) -> None: ...
def as_model(given: Model | str | None, subject: str = "A model") -> Model | None:
    if not isinstance(given, str):
        return given
    provider, _, model_id = (part.strip() for part in given.partition(":"))  # the id may have colons of its own
    if not (provider and model_id):
        raise _NoName(f'{subject} must be Model or "provider:id", such as "openai:{CURRENT}", not {given!r}.')
    if (make := _makers().get(provider.lower())) is None:
        raise _NoName(f"{subject} {given!r} names no provider that we know. They are: {', '.join(sorted(_makers()))}.")
    return make(id=model_id)


def _at_openais_address(**settings: str) -> Model:
    """OpenAI's current models take tools only on the Responses API, which many compatible servers lack."""
    address = configured_address()
    return _makers()["openai-responses" if not address or provider_at(address) == OPENAI else "openai-chat"](**settings)


@cache
def _makers() -> dict[str, Callable[..., Model]]:
    # Imported late, so that `import agent_core` doesn't pay for the classes.
    from agent_core.models.azure import AzureOpenAI
    from agent_core.models.claude import Claude
    from agent_core.models.gemini import Gemini
    from agent_core.models.openai_chat import OpenAIChat
    from agent_core.models.openai_responses import OpenAIResponses
    from agent_core.models.presets import PRESETS

    kinds: list[type[Model]] = [AzureOpenAI, Claude, Gemini, *PRESETS]
    return {
        **{name.lower(): kind for kind in kinds for name in (kind.provider, kind.__name__)},
        "openai": _at_openais_address,
        "openai-chat": OpenAIChat,
        "openai-responses": OpenAIResponses,
    }
