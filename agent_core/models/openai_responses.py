"""Models behind OpenAI's Responses API, the only one on which its newer models take tools."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, ClassVar

from agent_core.models import parts
from agent_core.models.agno_arguments import takes_agno_arguments
from agent_core.models.assembly import Assembler
from agent_core.models.base import ModelRequest
from agent_core.models.call_ids import fitting
from agent_core.models.lenient_json import Json, as_object, without_none
from agent_core.models.names import CURRENT, ORIGINAL, chosen_openai_id
from agent_core.models.openai_base import OpenAIModel
from agent_core.models.providers import configured_address
from agent_core.models.responses_reply import ResponsesAssembler
from agent_core.values.messages import Message

_CALL_ID = ".{1,64}"


@takes_agno_arguments(
    "include", "metadata", "parallel_tool_calls", "reasoning", "service_tier", "store", "truncation", "verbosity"
)
@dataclass(kw_only=True, eq=False, repr=False)
class OpenAIResponses(OpenAIModel):
    """A model on the Responses API. The provider stores nothing, so any worker can make the next request."""

    _path: ClassVar[str] = "/responses"
    _messages_key: ClassVar[str] = "input"
    _assembler: ClassVar[type[Assembler]] = ResponsesAssembler
    _settings_of_fields: ClassVar = {"reasoning": ("reasoning_effort",)}

    max_output_tokens: int | None = None
    """The longest answer, reasoning included."""

    def _default_id(self) -> str:
        return ORIGINAL if self.base_url else chosen_openai_id() or (ORIGINAL if configured_address() else CURRENT)

    def _body(self, request: ModelRequest) -> Json:
        messages = parts.with_images_after_results(request.messages)
        body: Json = {
            "model": self.id,
            "input": [item for message in messages for item in self._items(message)],
            "store": False,
            "temperature": self.temperature,
            "top_p": self.top_p,
            "max_output_tokens": self.max_output_tokens,
            "user": self.user,
        }
        if self.reasoning_effort:
            body["reasoning"] = {"effort": self.reasoning_effort}
        if request.response_format:
            body["text"] = {"format": _flat(request.response_format)}
        if request.tools:
            body["tools"] = [_tool(tool) for tool in request.tools]
            body["tool_choice"] = _tool_choice(request.tool_choice)
        if request.on_text:
            body["stream"] = True
        for name, value in (self.request_params or {}).items():
            # We set keys inside `text` and `reasoning` too, so merge the user's keys in instead of replacing ours.
            body[name] = as_object(body.get(name)) | value if name in ("text", "reasoning") and value else value
        if verbosity := body.pop("verbosity", None):  # this API has it inside `text`
            body["text"] = as_object(body.get("text")) | {"verbosity": verbosity}
        return body

    def _items(self, message: Message) -> list[Json]:
        if message.role == "tool":
            call_id = fitting(message.tool_call_id, _CALL_ID)
            return [{"type": "function_call_output", "call_id": call_id, "output": message.text}]
        role = self.role_map.get(message.role, message.role) if self.role_map else message.role
        if message.role != "assistant":
            return [{"role": role, "content": parts.content(message, _part)}]
        calls = [_call(call, fitting(call["id"], _CALL_ID)) for call in message.tool_calls or ()]
        return _replay(self._own_provider_data(message).get("outline", []), role, message.text, calls)


def _replay(outline: list[Json], role: str, text: str, calls: list[Json]) -> list[Json]:
    """The input items for an assistant's message, with its reasoning items where the model put them."""
    items: list[Json] = []
    # The API refuses a reasoning item without the item that followed it, and a truncated reply may lack that item.
    reasoning: list[Json] = []
    for entry in outline:
        if entry["type"] == "reasoning":
            reasoning.append(entry)
            continue
        if entry["type"] == "function_call" and calls:
            items += [*reasoning, entry | calls.pop(0)]
        elif entry["type"] == "message" and text:
            piece, text = text[: entry["length"]], text[entry["length"] :]
            items += [*reasoning, _output_message(entry, role, piece)]
        reasoning = []
    if text:
        items.append({"role": role, "content": text})
    return items + calls


def _output_message(entry: Json, role: str, text: str) -> Json:
    message = without_none({"type": "message", "role": role, "phase": entry.get("phase"), "content": text})
    if "id" in entry:
        content = [{"type": "output_text", "text": text, "annotations": []}]
        message |= {"id": entry["id"], "status": "completed", "content": content}
    return message


def _call(call: Json, call_id: str | None) -> Json:
    name, arguments = call["function"]["name"], call["function"]["arguments"]
    return {"type": "function_call", "call_id": call_id, "name": name, "arguments": arguments}


def _flat(value: Json) -> Json:
    """Chat Completions writes `{"type": T, T: {...}}` where this API writes `{"type": T, ...}`."""
    kind = value.get("type")
    return {"type": kind, **value[kind]} if isinstance(kind, str) and isinstance(value.get(kind), dict) else value


def _tool(tool: Json) -> Json:
    # This API makes a function strict by default, and Chat Completions doesn't.
    return {"strict": False, "parameters": None} | _flat(tool) if tool.get("type") == "function" else _flat(tool)


def _tool_choice(choice: str | Json | None) -> Any:
    if not isinstance(choice, dict):
        return choice
    flat = _flat(choice)
    return flat | {"tools": [_flat(tool) for tool in flat["tools"]]} if "tools" in flat else flat


def _part(part: Json) -> Json:
    match part.get("type"):
        case "text":
            return part | {"type": "input_text"}
        case "image_url":
            image = as_object(part["image_url"]) or {"url": part["image_url"]}
            return {"type": "input_image", "image_url": image["url"], "detail": image.get("detail", "auto")}
        case "file":
            return _flat(part) | {"type": "input_file"}
        case "input_audio":
            raise parts.Unsendable(
                "OpenAIResponses takes no audio. Give the agent model=OpenAIChat(id=...), with an audio model's id."
            )
    return part
