"""What `useChat` sends. Only its newest user message, or its answers to approvals, are read."""

from __future__ import annotations

from collections import defaultdict
from typing import Annotated, Any, Literal, Self, TypeVar

from pydantic import ConfigDict, Field, model_validator

from agent_core import ToolExecution
from agent_core.values.options import NAME_PATTERN, Name
from agent_core.values.shape import Shape, explaining
from agent_workers.client.request import RunRequest
from agent_workers.gateway.ai_sdk.parts import Json
from agent_workers.gateway.chat_messages import DATA_URL

S = TypeVar("S", bound=Shape)

_MEDIA = {"image": "images", "audio": "audio", "video": "videos"}


class _Approval(Shape):
    id: str
    approved: Annotated[bool, Field(strict=True)]
    reason: str | None = None


class AssistantMessage(Shape):
    id: str
    parts: list[Json]

    def answers(self) -> list[ToolExecution]:
        responded = (part for part in self.parts if part.get("state") == "approval-responded")
        approvals = (_read(_Approval, part.get("approval"), "An approval") for part in responded)
        return [
            ToolExecution(tool_call_id=each.id, confirmed=each.approved, confirmation_note=each.reason)
            for each in approvals
        ]


class UserMessage(Shape):
    id: Annotated[str, Field(pattern=NAME_PATTERN)]
    parts: list[Json]

    @property
    def text(self) -> str:
        texts = [part.get("text") for part in self.parts if part.get("type") == "text"]
        if not all(isinstance(text, str) for text in texts):
            raise ValueError("A text part of the user's message has no text.")
        return "\n".join(map(str, texts))

    def as_request(self, chat: str, user_id: str | None) -> RunRequest:
        media = defaultdict[str, list[Json]](list)
        for field, item in (_attachment(part) for part in self.parts if part.get("type") == "file"):
            media[field].append(item)
        if not (self.text.strip() or media):
            raise ValueError("The message has no text and no file.")
        return RunRequest.of(self.text, {"session_id": chat, "user_id": user_id, "stream": True, **media})


class ChatRequest(Shape):
    """Other fields, such as `system` and `tools`, have no effect. The agent's own settings hold."""

    model_config = ConfigDict(defer_build=False)

    id: Name = Field(description="The chat's id, which names the session.")
    messages: list[Json] = Field([], description="UI messages.")
    message: Json | None = Field(None, description="The last one alone, instead of `messages`.")
    trigger: Literal["submit-message", "regenerate-message"] = "submit-message"
    message_id: str | None = Field(None, alias="messageId", description="The message that has answers to approvals.")
    user_id: Name | None = None

    @model_validator(mode="after")
    def _join_messages(self) -> Self:
        if self.message is not None:
            self.messages.append(self.message)
        return self

    def continued(self) -> AssistantMessage | None:
        """The message to which the SDK will add the response, unless it begins a new one."""
        named = [each for each in self.messages if self.message_id and each.get("id") == self.message_id]
        match (self.trigger, (named or self.messages)[-1:]):
            case "submit-message", [{"role": "assistant", "id": str(), "parts": list()} as message]:
                return _read(AssistantMessage, message, "The assistant's message")
        return None

    def newest(self) -> UserMessage:
        for message in reversed(self.messages):
            if message.get("role") == "user":
                return _read(UserMessage, message, "The user's message")
        raise ValueError("The request has no message of the user's, and none of this chat's answers.")


def _read(shape: type[S], given: Any, what: str) -> S:
    with explaining(f"{what} is wrong: "):
        return shape.model_validate(given)


def _attachment(part: Json) -> tuple[str, Json]:
    """The option of a run that a file part belongs in, and its value."""
    if not (data := DATA_URL.fullmatch(str(part.get("url")))):
        raise ValueError("A file must be sent as a data URL, in base64.")
    mime_type = str(part.get("mediaType") or data[1])
    family, _, kind = mime_type.partition("/")
    item = {"content": data[2], "filename": part.get("filename")}
    if family in _MEDIA:
        return _MEDIA[family], item | {"format": "mp3" if mime_type == "audio/mpeg" else kind.removeprefix("x-")}
    return "files", item | {"mime_type": mime_type}
