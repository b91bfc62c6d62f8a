"""Google's models, on the Gemini API."""

from __future__ import annotations

import re
from dataclasses import dataclass
from typing import Any, ClassVar

from agent_core.models import gemini_contents
from agent_core.models.agno_arguments import takes_agno_arguments
from agent_core.models.base import ModelRequest
from agent_core.models.lenient_json import Json, without_none
from agent_core.models.portable_schema import is_recursive
from agent_core.models.schema import wanted_by
from agent_core.models.sdk_model import SdkModel, instructions_of

_MODES = {"none": "NONE", "required": "ANY"}
_VERTEX = "Only the Gemini API is supported. For Vertex AI, use OpenAILike with its OpenAI-compatible address."
_TEXT_ONLY = "Only text answers are read. Make speech or images in a tool."


@takes_agno_arguments(
    "safety_settings",
    "cached_content",
    "logprobs",
    refused={
        **dict.fromkeys(("vertexai", "project_id", "location"), _VERTEX),
        **dict.fromkeys(("response_modalities", "speech_config"), _TEXT_ONLY),
        **dict.fromkeys(("generation_config", "generative_model_kwargs"), "Put its fields in request_params."),
        **dict.fromkeys(
            ("search", "grounding", "grounding_dynamic_threshold"), 'Give the agent tools=[{"google_search": {}}].'
        ),
        "url_context": 'Give the agent tools=[{"url_context": {}}].',
        "function_declarations": "Give the agent tools.",
    },
)
@dataclass(kw_only=True, eq=False, repr=False)
class Gemini(SdkModel):
    """A model on Google's Gemini API. It needs the `gemini` extra."""

    provider: ClassVar[str] = "Google"
    _extra: ClassVar[str] = "gemini"
    _sdk: ClassVar[str] = "google.genai"
    _sender: ClassVar[str] = "agent_core.models.gemini_sdk"
    _key_variables: ClassVar[tuple[str, ...]] = ("GOOGLE_API_KEY", "GEMINI_API_KEY")
    _usual_address: ClassVar[str] = "https://generativelanguage.googleapis.com"
    _address_variable: ClassVar[str] = "GOOGLE_GEMINI_BASE_URL"
    _version: ClassVar[str] = "/v1beta"
    _path: ClassVar[str] = "/v1beta/models"
    _settings_of_fields: ClassVar = {"thinking_config": ("reasoning_effort", "thinking_budget", "include_thoughts")}

    request_params: dict[str, Any] | None = None
    """Fields of the SDK's `GenerateContentConfig`, overriding what we set. A value of None takes that field out."""
    max_output_tokens: int | None = None
    """The longest answer, thinking included."""
    seed: int | None = None
    """Asks for repeatable sampling."""
    frequency_penalty: float | None = None
    """Discourages a token by how often it has appeared."""
    presence_penalty: float | None = None
    """Discourages a token that has appeared at all."""
    thinking_budget: int | None = None
    """The most tokens of thinking, for models that take no `reasoning_effort`. 0: none."""
    include_thoughts: bool | None = None
    """Asks for a summary of the model's thinking."""

    @property
    def reasons_natively(self) -> bool:
        return super().reasons_natively if self.thinking_budget is None else self.thinking_budget != 0

    def _default_id(self) -> str:
        return "gemini-3.8-flash"

    def _key_header(self, key: str) -> dict[str, str]:
        return {"x-goog-api-key": key}

    def _body(self, request: ModelRequest) -> Json:
        schema = wanted_by(request.response_format).get("schema")
        # JSON is refused beside a forced call, and before Gemini 3 beside any tools.
        forces_a_call = request.tool_choice not in (None, "auto", "none")
        takes_json = not (request.tools and (forces_a_call or re.search(r"gemini-[12]\b", self.id)))
        is_enforced = takes_json and not is_recursive(schema)
        thinking = {
            "thinking_level": self.reasoning_effort,
            "thinking_budget": self.thinking_budget,
            "include_thoughts": self.include_thoughts,
        }
        body: Json = {
            "model": self.id,
            "contents": gemini_contents.contents(request.messages, self._outline),
            "system_instruction": "\n\n".join(instructions_of(request, None if is_enforced else schema)) or None,
            "response_mime_type": "application/json" if request.response_format and takes_json else None,
            "response_json_schema": schema if is_enforced else None,
            "thinking_config": without_none(thinking) or None,
            "temperature": self.temperature,
            "top_p": self.top_p,
            "top_k": self.top_k,
            "max_output_tokens": self.max_output_tokens,
            "stop_sequences": self.stop_sequences,
            "seed": self.seed,
            "frequency_penalty": self.frequency_penalty,
            "presence_penalty": self.presence_penalty,
        }
        if request.tools:
            body |= {"tools": _tools(request.tools), "tool_config": _tool_config(request) or None}
        return body | (self.request_params or {})


def _tools(tools: list[Json]) -> list[Json]:
    functions = [_declaration(tool["function"]) for tool in tools if tool.get("type") == "function"]
    googles_own = [tool for tool in tools if tool.get("type") != "function"]
    return [{"function_declarations": functions}, *googles_own] if functions else googles_own


def _declaration(function: Json) -> Json:
    description, schema = function.get("description") or None, function.get("parameters")
    return {"name": function["name"], "description": description, "parameters_json_schema": schema}


def _tool_config(request: ModelRequest) -> Json:
    """Google refuses a choice without functions, and its own tools beside functions unless their calls are shown."""
    functions = sum(tool.get("type") == "function" for tool in request.tools)
    if not functions:
        return {}
    mixed = {"include_server_side_tool_invocations": True} if functions < len(request.tools) else {}
    return mixed | _choice(request.tool_choice)


def _choice(choice: str | Json | None) -> Json:
    if not choice or choice == "auto":  # the default, whose mode differs when Google's own tools are there too
        return {}
    if isinstance(choice, str):
        return {"function_calling_config": {"mode": _MODES.get(choice, choice)}}
    if choice.get("type") == "function":
        names = [choice.get("function", choice).get("name")]
        return {"function_calling_config": {"mode": "ANY", "allowed_function_names": names}}
    return choice
