"""Every built-in model class, and how to aim one at an imitation."""

from agent_core import AzureOpenAI, Claude, Gemini, OpenAIChat, OpenAILike, OpenAIResponses
from agent_core.models.presets import PRESETS

OWN_CODE = (OpenAIChat, OpenAIResponses, AzureOpenAI, OpenAILike, Claude, Gemini)
ALL = (*OWN_CODE, *PRESETS)
IDS = {Claude: "claude-sonnet-5-6", Gemini: "gemini-3.8-flash"}
KEY = "key-0123456789"


def model_on(server, kind, **settings):
    name = kind.__name__.lower()
    usual = {"id": IDS.get(kind, f"{name}-1"), "base_url": f"{server.root}/{name}", "api_key": KEY, "max_retries": 0}
    return kind(**usual | settings)


def name_of(kind):
    return kind.__name__
