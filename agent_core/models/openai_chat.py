"""Models behind the Chat Completions API: OpenAI's, and the many servers that imitate it."""

from __future__ import annotations

import re
from dataclasses import dataclass, replace
from itertools import chain, repeat
from typing import ClassVar

from agent_core.models import parts
from agent_core.models.agno_arguments import takes_agno_arguments
from agent_core.models.assembly import Assembler
from agent_core.models.base import ModelRequest
from agent_core.models.call_ids import fitting
from agent_core.models.chat_reply import ChatAssembler
from agent_core.models.lenient_json import Json, as_object
from agent_core.models.names import is_openais_reasoner
from agent_core.models.openai_base import OpenAIModel
from agent_core.models.providers import AZURE, CEREBRAS, DEEPSEEK, GEMINI, GROQ, MISTRAL, MOONSHOT, OPENAI, UNSIGNED
from agent_core.models.roles import schema_in_words, with_instruction
from agent_core.models.schema import wanted_by
from agent_core.values.messages import Message

AGNO_BODY_FIELDS = (
    "store",
    "metadata",
    "logit_bias",
    "logprobs",
    "top_logprobs",
    "modalities",
    "service_tier",
    "verbosity",
)
_FIRST_AZURE_VERSION_WITH_COMPLETION_TOKENS = "2024-09-01"


@takes_agno_arguments(*AGNO_BODY_FIELDS)
@dataclass(kw_only=True, eq=False, repr=False)
class OpenAIChat(OpenAIModel):
    """A model on OpenAI's Chat Completions API."""

    _path: ClassVar[str] = "/chat/completions"
    _messages_key: ClassVar[str] = "messages"
    _call_id: ClassVar[str | None] = ".{1,40}"
    _assembler: ClassVar[type[Assembler]] = ChatAssembler
    _settings_of_fields: ClassVar = {
        "max_completion_tokens": ("max_completion_tokens", "max_tokens"),
        "random_seed": ("seed",),
    }

    max_tokens: int | None = None
    """The longest answer. OpenAI and Azure get it as `max_completion_tokens`."""
    max_completion_tokens: int | None = None
    """The longest answer, reasoning included, sent under this name to any server."""
    stop: str | list[str] | None = None
    """Text at which the answer ends."""
    seed: int | None = None
    """Asks for repeatable sampling."""
    frequency_penalty: float | None = None
    """Discourages a token by how often it has appeared."""
    presence_penalty: float | None = None
    """Discourages a token that has appeared at all."""

    def _encode(self, request: ModelRequest) -> bytes:
        return super()._encode(_with_format_for(self._served_by(), request))

    def _body(self, request: ModelRequest) -> Json:
        provider = self._served_by()
        body = {
            "model": self.id,
            "messages": [self._message(each, provider) for each in parts.with_images_after_results(request.messages)],
            "response_format": request.response_format,
            "temperature": self.temperature,
            "top_p": self.top_p,
            **self._length_limit(),
            "stop": self.stop,
            "random_seed" if provider == MISTRAL else "seed": self.seed,
            "frequency_penalty": self.frequency_penalty,
            "presence_penalty": self.presence_penalty,
            "reasoning_effort": self.reasoning_effort,
            "user": self.user,
        }
        if request.tools:
            body |= {"tools": request.tools, "tool_choice": request.tool_choice}
        if request.on_text:  # Mistral refuses to be asked for the token counts, and sends them anyway
            body |= {"stream": True, "stream_options": None if provider == MISTRAL else {"include_usage": True}}
        return body | (self.request_params or {})

    def _length_limit(self) -> Json:
        if self.max_tokens is not None and self._wants_completion_tokens():
            return {"max_completion_tokens": self.max_completion_tokens or self.max_tokens}
        return {"max_tokens": self.max_tokens, "max_completion_tokens": self.max_completion_tokens}

    def _wants_completion_tokens(self) -> bool:
        """OpenAI's reasoning models refuse `max_tokens`, behind a proxy too. Many other servers know only that name."""
        if (provider := self._served_by()) == AZURE:
            version = re.search(r"[?&]api-version=(\d[\d-]+)", self._url())
            return version is None or version[1] >= _FIRST_AZURE_VERSION_WITH_COMPLETION_TOKENS
        return provider == OPENAI if provider else is_openais_reasoner(self.id)

    def _message(self, message: Message, provider: str | None) -> Json:
        role, id_form = message.role, "[A-Za-z0-9]{9}" if provider == MISTRAL else self._call_id
        sent: Json = {"role": self.role_map.get(role, role) if self.role_map else role}
        if role == "tool":
            sent["content"] = message.text
            sent["tool_call_id"] = fitting(message.tool_call_id, id_form)
            return sent
        if message.name:
            sent["name"] = message.name
        if role != "assistant":
            sent["content"] = parts.content(message, _checked)
            return sent

        sent["content"] = message.content or (None if message.tool_calls else "")
        if message.tool_calls:
            sent["tool_calls"] = [call | {"id": fitting(call["id"], id_form)} for call in message.tool_calls]
        if message.provider_data and (kept := self._own_provider_data(message)):
            sent |= kept["message"]
            if message.tool_calls:
                sent["tool_calls"] = [
                    call | {"extra_content": extra} if extra else call
                    for call, extra in zip(sent["tool_calls"], chain(kept["calls"], repeat(None)), strict=False)
                ]
        else:
            _stand_in_for_thinking(sent, provider)
        return sent


@takes_agno_arguments(*AGNO_BODY_FIELDS, sends_timeout=True)
@dataclass(kw_only=True, eq=False, repr=False)
class OpenAILike(OpenAIChat):
    """A model on any server that imitates Chat Completions. It needs no key."""

    _call_id: ClassVar[str | None] = None  # a gateway may encode its state in the ids

    def _wants_completion_tokens(self) -> bool:
        return self._served_by() == OPENAI

    def _reads_key_variable(self) -> bool:
        # OPENAI_API_KEY is meant for the default address or OPENAI_BASE_URL, so never send it to another server.
        return not self.base_url and super()._reads_key_variable()

    def _lacks_key(self) -> bool:
        return False


def _with_format_for(provider: str | None, request: ModelRequest) -> ModelRequest:
    """DeepSeek takes no schema, and Groq and Cerebras no format beside tools. They are asked for it in words."""
    if not request.response_format:
        return request
    schema = wanted_by(request.response_format).get("schema")
    if not ((provider == DEEPSEEK and schema) or (provider in (GROQ, CEREBRAS) and request.tools)):
        return request
    messages = with_instruction(request.messages, schema_in_words(schema)) if schema else request.messages
    return replace(request, messages=messages, response_format=None if request.tools else {"type": "json_object"})


def _stand_in_for_thinking(sent: Json, provider: str | None) -> None:
    """Some providers refuse replies that come without their thinking, as those that another model has written."""
    if provider == DEEPSEEK or (provider == MOONSHOT and "tool_calls" in sent):
        sent["reasoning_content"] = " "
    elif provider == GEMINI and "tool_calls" in sent:
        sent["tool_calls"][0]["extra_content"] = {"google": {"thought_signature": UNSIGNED}}


def _checked(part: Json) -> Json:
    if "url" in as_object(part.get("input_audio")):
        raise parts.Unsendable(
            "Chat Completions takes no audio by URL. Pass Audio(content=...) or Audio(filepath=...)."
        )
    if "file_url" in as_object(part.get("file")):
        raise parts.Unsendable(
            "Chat Completions takes no file by URL. Pass its content or filepath, or use OpenAIResponses."
        )
    return part
