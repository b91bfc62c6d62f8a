"""Anthropic's models, on the Messages API."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, ClassVar

from agent_core.models import claude_messages
from agent_core.models.agno_arguments import takes_agno_arguments
from agent_core.models.base import ModelRequest
from agent_core.models.lenient_json import Json, as_count, as_object, without_none
from agent_core.models.portable_schema import count_unions, is_recursive
from agent_core.models.schema import wanted_by
from agent_core.models.sdk_model import SdkModel, instructions_of

_ROOM_TO_ANSWER = 16_000
_MOST_UNIONS = 16
"""Anthropic refuses a schema with more. Each optional field is one."""
_TOOL_CHOICES = {"auto": "auto", "none": "none", "required": "any"}


@takes_agno_arguments(
    renamed={"cache_system_prompt": "cache_prompt"},
    refused={"mcp_servers": "Give the agent MCPTools.", "max_completion_tokens": "Use max_tokens."},
)
@dataclass(kw_only=True, eq=False, repr=False)
class Claude(SdkModel):
    """A model on Anthropic's Messages API. It needs the `anthropic` extra."""

    provider: ClassVar[str] = "Anthropic"
    _extra: ClassVar[str] = "anthropic"
    _sdk: ClassVar[str] = "anthropic"
    _sender: ClassVar[str] = "agent_core.models.claude_sdk"
    _key_variables: ClassVar[tuple[str, ...]] = ("ANTHROPIC_API_KEY",)
    _usual_address: ClassVar[str] = "https://api.anthropic.com"
    _address_variable: ClassVar[str] = "ANTHROPIC_BASE_URL"
    _version: ClassVar[str] = "/v1"
    _path: ClassVar[str] = "/v1/messages"
    _settings_of_fields: ClassVar = {"output_config": ("reasoning_effort",), "cache_control": ("cache_prompt",)}

    max_tokens: int | None = None
    """The longest answer, thinking included. Unset: 16,000 more than the thinking's `budget_tokens`."""
    thinking: dict[str, Any] | None = None
    """Such as `{"type": "adaptive", "display": "summarized"}`, or `{"type": "enabled", "budget_tokens": 2000}`."""
    cache_prompt: bool = True
    """Marks the system message and the conversation for Anthropic's prompt cache."""
    extended_cache_time: bool = False
    """Keeps them cached for an hour instead of five minutes, at a higher price."""

    @property
    def reasons_natively(self) -> bool:
        return self.thinking.get("type") != "disabled" if self.thinking else super().reasons_natively

    def _default_id(self) -> str:
        return "claude-sonnet-5-6"

    def _caches_for_an_hour(self) -> bool:
        return self.extended_cache_time

    def _body(self, request: ModelRequest) -> Json:
        wanted = wanted_by(request.response_format)
        schema, params = wanted.get("schema"), self.request_params or {}
        is_enforced = bool(wanted.get("strict")) and _can_enforce(schema)
        system = [{"type": "text", "text": text} for text in instructions_of(request, None if is_enforced else schema)]
        turns = claude_messages.turns(request.messages, self._outline)
        thinking = params.get("thinking", self.thinking)
        output = {
            "effort": self.reasoning_effort,
            "format": {"type": "json_schema", "schema": _enforceable(wanted["schema"])} if is_enforced else None,
        }
        body: Json = {
            "model": self.id,
            "max_tokens": self.max_tokens or _ROOM_TO_ANSWER + as_count(as_object(thinking).get("budget_tokens")),
            "system": system or None,
            "messages": turns,
            "temperature": self.temperature,
            "top_p": self.top_p,
            "top_k": self.top_k,
            "stop_sequences": self.stop_sequences,
            "stream": True if request.on_text else None,
        }
        if request.tools:
            body |= {"tools": list(map(_tool, request.tools)), "tool_choice": _tool_choice(request.tool_choice)}
        if self.cache_prompt:
            # The mark on the body follows the conversation's end. That on the system message serves other sessions too.
            mark = {"cache_control": {"type": "ephemeral"} | ({"ttl": "1h"} if self.extended_cache_time else {})}
            body |= mark | {"system": [*system[:-1], system[-1] | mark] if system else None}
        # Thinking on a budget is refused in a tool loop that began without it, as one that another model began.
        cannot_think = as_object(thinking).get("type") == "enabled" and claude_messages.began_without_thinking(turns)
        return (
            body
            | params
            | {
                "thinking": None if cannot_think else thinking,
                "output_config": without_none(output | as_object(params.get("output_config"))) or None,
            }
        )


def _can_enforce(schema: Json | None) -> bool:
    return not is_recursive(schema) and count_unions(schema) <= _MOST_UNIONS


def _enforceable(schema: Json) -> Json:
    """Moves the limits that Anthropic refuses, such as `maximum`, into descriptions."""
    from anthropic import transform_schema

    return transform_schema(schema)


def _tool(tool: Json) -> Json:
    if tool.get("type") != "function":  # one of Anthropic's own, such as its web search
        return tool
    function = tool["function"]
    schema = function.get("parameters") or {"type": "object", "properties": {}}
    strict = bool(function.get("strict")) and _can_enforce(schema)
    return without_none(
        {
            "name": function["name"],
            "description": function.get("description") or None,
            "input_schema": _enforceable(schema) if strict else schema,
            "strict": strict or None,
        }
    )


def _tool_choice(choice: str | Json | None) -> Json | None:
    if isinstance(choice, str):
        return {"type": _TOOL_CHOICES.get(choice, choice)}
    if choice and choice.get("type") == "function":
        return {"type": "tool", "name": choice.get("function", choice).get("name")}
    return choice
