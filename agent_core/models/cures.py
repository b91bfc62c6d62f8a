"""What to change in a program whose request a provider has refused.

Providers name fields and paths of their API, which isn't what the user wrote. A cure names our classes and settings.
"""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass

from agent_core.errors import ContentFilterError, ContextLengthError, ModelProviderError, RefusalError
from agent_core.models.names import CURRENT, MODEL_VARIABLE

_NEEDS_RESPONSES = re.compile(r"v1/responses|responses api|not a chat model|chatcompletion operation does not work")
_NO_TOOLS = re.compile(
    r"(not|n't|that) support (tool use|tools|tool call|function call)"
    r"|(tools|tool calling|tool use|function calling)\W* (is|are) not (supported|enabled)"
)
_NO_MODEL = re.compile(
    r"\bmodel\b.{0,120}(does not exist|not found|deprecated|decommissioned|retired|shut down|no longer available)"
    r"|model not exist|(invalid|unknown) model|supported api model names|not a valid model"
    r"|models/\S+ is (not found|no longer)"
)
_TOO_COMPLEX = re.compile(r"grammar is too large|schema is too complex|too many (parameters with union|optional param)")
_REFUSES = re.compile(
    r"unsupported|(not|n't) (be )?(support|allowed|permitted|available)|unrecognized|unknown (parameter|name|field)"
    r"|only supported|unavailable|extra_forbidden|is deprecated for"
)

_NOT_SETTINGS = ("model", "messages", "input", "contents", "tools", "text")
_FOR_FIELD = {
    "response_format": "Give the agent use_json_mode=True, or a parser_model that takes a JSON schema.",
    "tool_choice": "Change the agent's tool_choice, or leave it out.",
    "stream": "Run the agent with stream=False.",
}


def may_have_cure(error: ModelProviderError) -> bool:
    """False for an error about the conversation or the server's health, which no setting cures."""
    about_content = isinstance(error, ContentFilterError | ContextLengthError | RefusalError)
    return error.status_code in (400, 404, 410, 422) and not about_content


@dataclass(frozen=True)
class Refused:
    """A request that a provider has refused."""

    kind: str
    """The name of the model's class."""
    model_id: str
    on_chat_completions: bool
    on_azure: bool
    fields: Mapping[str, str | None]
    """Each field of the body, with the model's setting that it came from, if any."""

    def cure(self, message: str) -> str | None:
        said = message.lower()
        if self.on_chat_completions and _NEEDS_RESPONSES.search(said):
            return self._use_responses()
        if self.on_azure and (cure := _for_azure(said)):
            return cure
        if "tools" in self.fields and _NO_TOOLS.search(said):
            return self._without_tools()
        if _TOO_COMPLEX.search(said):
            return "Give the agent use_json_mode=True, or a smaller response_model and fewer strict tools."
        if _REFUSES.search(said) and (cure := self._for_a_field(said)):
            return cure
        return self._another_model() if _NO_MODEL.search(said) else None

    def _use_responses(self) -> str:
        where = ', base_url="https://NAME.openai.azure.com/openai/v1", api_key=...' if self.on_azure else ""
        return f'Use OpenAIResponses(id="{self.model_id}"{where}) instead of {self.kind}.'

    def _without_tools(self) -> str:
        if self.on_chat_completions and (self.on_azure or self._is_openais):
            return f"OpenAI's current models take tools only on the Responses API. {self._use_responses()}"
        return "Choose a model that takes tools, or give the agent none."

    @property
    def _is_openais(self) -> bool:
        return re.match(r"gpt-\d|o\d", self.model_id) is not None

    def _another_model(self) -> str:
        cure = f"Name a current model as the id, or in {MODEL_VARIABLE} if the agent names none."
        has_successor = self._is_openais and self.model_id != CURRENT
        return f'{cure} At OpenAI, use OpenAIResponses(id="{CURRENT}").' if has_successor else cure

    def _for_a_field(self, said: str) -> str | None:
        if re.search(r"role\W.*'system'", said):
            return f'Give {self.kind} role_map={{"system": "developer"}}, or "user" if that is refused too.'
        if re.search(r"(text|output_config)\.format", said):
            return _FOR_FIELD["response_format"]
        # A message may go on to name other fields, so the first that it names is the refused one.
        named = (word for word in _field_names(said) if word in self.fields and word not in _NOT_SETTINGS)
        if (field := next(named, None)) is None:
            return None
        setting = self.fields[field]
        if setting == "request_params":
            return f"Take {field} out of {self.kind}'s request_params."
        if field == "max_tokens" and "max_completion_tokens" in said:
            return f"Give {self.kind} max_completion_tokens instead of max_tokens."
        if field == "max_completion_tokens":
            return f'Give {self.kind} request_params={{"max_tokens": ...}} instead of {setting}.'
        if setting:
            change = "Give it a value that this model takes, or leave it out" if "value" in said else "Leave it out"
            return f"This comes from {self.kind}'s {setting}. {change}."
        return _FOR_FIELD.get(field, f'Give {self.kind} request_params={{"{field}": None}}, so that it isn\'t sent.')


def _field_names(said: str) -> list[str]:
    """The words that may name a field. "user" or "stop" may be plain English, so those need quotes or a colon."""
    marked = r"""(?:(?<=['"`])|(?<=: )|(?<=parameter ))[a-z_]+|\b[a-z]+_[a-z_]+|\btemperature"""
    return re.findall(marked, said)


def _for_azure(said: str) -> str | None:
    if re.search(r"api.versions?\b", said):
        return "Leave out api_version, OPENAI_API_VERSION and any api-version in the address, or give a later one."
    if re.search(r"deployment\b.*(does not exist|not found)", said):
        return "Give your deployment's name as the id, or as AzureOpenAI's azure_deployment."
    return None
