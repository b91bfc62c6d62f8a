"""Turns the result of an MCP tool into text and files."""

from __future__ import annotations

import base64
import json
import re
from contextlib import suppress
from typing import Any
from urllib.parse import unquote

from agent_core.support.extras import needs_extra
from agent_core.values.media import Audio, File, Image, Media, Video

with needs_extra("mcp"):
    from mcp import types

_MEDIA_OF_FAMILY: dict[str, type[Image | Audio | Video]] = {"image": Image, "audio": Audio, "video": Video}


def text_of(result: types.CallToolResult) -> str:
    """The result's text, followed by its structured data unless the text already has that."""
    texts = [text for text in map(_block_as_text, result.content) if text is not None]
    data = result.structured_content
    if data is not None and not (texts and _repeat(texts, data)):
        texts.append(json.dumps(data, ensure_ascii=False))
    return "\n".join(texts)


def files_of(result: types.CallToolResult) -> list[Media]:
    return [file for file in map(_block_as_file, result.content) if file]


def _repeat(texts: list[str], data: Any) -> bool:
    if any(_holds(text, data) for text in texts):
        return True
    # Python's servers wrap what isn't an object in {"result": ...}, and give each item of a list a text of its own.
    if isinstance(data, dict) and data.keys() == {"result"}:
        return _repeat(texts, data["result"])
    return isinstance(data, list) and len(data) == len(texts) and all(map(_holds, texts, data))


def _holds(text: str, value: Any) -> bool:
    """Whether the text is this value, or its JSON. An object may have other words around it."""
    with suppress(ValueError, RecursionError):
        json_text = text[text.index("{") : text.rindex("}") + 1] if isinstance(value, dict) else text
        return bool(text == value or json.loads(json_text) == value)
    return False


def _block_as_text(block: types.ContentBlock) -> str | None:
    match block:
        case types.TextContent(text=text) | types.EmbeddedResource(resource=types.TextResourceContents(text=text)):
            return text
        case types.ResourceLink():
            return f"[{block.name}: {block.uri}]"
    return None


def _block_as_file(block: types.ContentBlock) -> Media | None:
    match block:
        case types.ImageContent():
            return _as_media(block.data, block.mime_type, None, Image)
        case types.AudioContent():
            return _as_media(block.data, block.mime_type, None, Audio)
        case types.EmbeddedResource(resource=types.BlobResourceContents() as resource):
            name = unquote(re.split("[?#]", str(resource.uri))[0])
            kind = _MEDIA_OF_FAMILY.get((resource.mime_type or "").partition("/")[0])
            return _as_media(resource.blob, resource.mime_type, name, kind)
    return None


def _as_media(data: str, mime_type: str | None, name: str | None, kind: type[Image | Audio | Video] | None) -> Media:
    content = base64.b64decode(data)
    if kind is None:
        return File(content=content, mime_type=mime_type, filename=name)
    return kind(content=content, format=(mime_type or "").partition("/")[2] or None, filename=name)
