"""The model of an agent that names none."""

from __future__ import annotations

from agent_core.models.base import Model
from agent_core.models.names import chosen_id
from agent_core.models.openai_chat import OpenAIChat
from agent_core.models.openai_responses import OpenAIResponses
from agent_core.models.providers import OPENAI, configured_address, provider_at


def default_model() -> Model:
    """OpenAI's current models take tools only on the Responses API, which many compatible servers lack."""
    address = configured_address()
    at_openai = not address or (chosen_id() and provider_at(address) == OPENAI)
    return OpenAIResponses() if at_openai else OpenAIChat()
