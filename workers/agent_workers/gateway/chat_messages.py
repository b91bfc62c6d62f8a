"""Converts the messages that an OpenAI client sends to an agent's `Message`s."""

from __future__ import annotations

import re
from collections import defaultdict
from typing import Any, Literal

from pydantic import ValidationError

from agent_core import Message
from agent_core.values.shape import Shape, explain

_DATA_URL = re.compile(r"data:([\w.+/-]+);base64,(.*)", re.DOTALL)


class ChatMessage(Shape):
    role: Literal["system", "developer", "user", "assistant"]
    content: str | list[dict[str, Any]]
    name: str | None = None

    def as_message(self) -> Message:
        """Converts to a `Message`, with attachments as its media.

        Left in the content they would count as text, and a single photo would exceed `MAX_MESSAGE_BYTES`.
        """
        content, media = self.content, defaultdict[str, list[dict[str, Any]]](list)
        if isinstance(content, list):
            rest = []
            for part in content:
                if attached := _attachment(part):
                    media[attached[0]].append(attached[1])
                else:
                    rest.append(part)
            is_text = all(part.get("type") == "text" and isinstance(part.get("text"), str) for part in rest)
            content = "\n".join(part["text"] for part in rest) if is_text else rest
        role = "system" if self.role == "developer" else self.role
        try:
            return Message.model_validate({"role": role, "content": content, "name": self.name, **media})
        except ValidationError as error:
            raise ValueError(f"An attachment is wrong: {explain(error)}") from None


def _attachment(part: dict[str, Any]) -> tuple[str, dict[str, Any]] | None:
    """The media field of `Message` that this content part belongs in, and its value. None if it is no attachment."""
    match part:
        case {"image_url": {"url": str(url)} as image}:
            data = _DATA_URL.fullmatch(url)
            source = {"content": data[2], "format": data[1].removeprefix("image/")} if data else {"url": url}
            return "images", {**source, "detail": image.get("detail")}
        case {"input_audio": {"data": str(content)} as audio}:
            return "audio", {"content": content, "format": audio.get("format")}
        case {"file": {"file_data": str(url)} as file} if data := _DATA_URL.fullmatch(url):
            return "files", {"content": data[2], "mime_type": data[1], "filename": file.get("filename")}
    return None
