"""Converts an OpenAI client's request for a completion to the request for a run."""

from __future__ import annotations

from typing import Any, Literal

from pydantic import ConfigDict, Field, field_validator

from agent_core import Message
from agent_core.values.messages import MEDIA_FIELDS
from agent_core.values.options import Name
from agent_core.values.shape import Shape
from agent_workers.client.request import RunRequest
from agent_workers.gateway.chat_messages import ChatMessage, as_messages


class StreamOptions(Shape):
    include_usage: bool | None = None


class Chat(Shape):
    """Front ends always send other fields too, such as `temperature` and `tools`. The agent's own settings hold."""

    model_config = ConfigDict(defer_build=False)

    model: str = Field(description="An agent's name.")
    messages: list[ChatMessage] = Field(min_length=1)
    stream: bool | None = None
    stream_options: StreamOptions | None = None
    user: Name | None = Field(None, description="The run's `user_id`. Empty text names no user.")
    metadata: dict[str, Any] | None = None
    n: Literal[1] | None = None
    tool_choice: Any = Field(None, description="It mustn't force a call, since an agent calls only its own tools.")
    function_call: Any = Field(None, description="The earlier name of `tool_choice`.")

    @field_validator("user", mode="before")
    @classmethod
    def _none_if_empty(cls, value: Any) -> Any:
        return None if value == "" else value

    @field_validator("tool_choice", "function_call")
    @classmethod
    def _forces_no_call(cls, choice: Any) -> Any:
        match choice:
            case None | "" | "auto" | "none" | {"type": "auto" | "none"} | {"allowed_tools": {"mode": "auto"}}:
                return choice
        raise ValueError('an agent calls only its own tools, so a call can\'t be forced. Send "auto", or leave it out')

    def as_request(self, key: str | None) -> RunRequest:
        """Converts the chat to a `RunRequest`.

        The user's last message becomes the run's `message`, so that the agent can add references and context to it.
        """
        options = {
            "stream": bool(self.stream),
            "user_id": self.user,
            "metadata": self.metadata,
            "idempotency_key": key,
        }
        messages = as_messages(self.messages)
        last = max((index for index, message in enumerate(messages) if message.role == "user"), default=None)
        if last is None:
            return RunRequest.from_dict({"messages": messages, **options})
        earlier, question, later = messages[:last], messages[last], messages[last + 1 :]
        # After the question may come instructions, tool results, or an answer that was begun or is a blank placeholder.
        earlier += [message for message in later if message.role == "system"]
        later = [message for message in later if message.role != "system" and not _is_blank(message)]
        history = [message.model_copy(update={"from_history": True}) for message in earlier]
        media = {name: getattr(question, name) for name in MEDIA_FIELDS}
        fields = {"message": question.content, "messages": [*history, *later] or None}
        return RunRequest.from_dict(fields | media | options)


def _is_blank(message: Message) -> bool:
    is_blank = isinstance(message.content, str) and not message.content.strip()
    return is_blank and not (message.media or message.tool_calls or message.tool_call_id)
