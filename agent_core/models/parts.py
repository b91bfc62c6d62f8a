"""A message's text and media as Chat Completions content parts. No URL is ever fetched."""

from __future__ import annotations

import base64
import logging
import mimetypes
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import groupby
from typing import Any
from urllib.parse import urlsplit

from agent_core.models.failures import unsendable
from agent_core.models.lenient_json import Json, as_object, as_text
from agent_core.values.media import Audio, File, Image, Video, sniff
from agent_core.values.messages import Message

log = logging.getLogger(__name__)

_KINDS = {"image_url": "image", "input_audio": "audio", "video_url": "video", "file": "file"}


class Unsendable(Exception):
    """The API has no way to take this part."""


def with_images_after_results(messages: list[Message]) -> Iterator[Message]:
    """Yields the messages, with the images of each reply's tool results in a user message after those results.

    A tool's result can only be text in these APIs.
    """
    if not any(message.images for message in messages):
        yield from messages
        return
    for are_results, group in groupby(messages, lambda message: message.role == "tool"):
        yield from (some := list(group))
        if are_results and (images := [image for result in some for image in result.images or ()]):
            names = ", ".join(image.filename or "image" for image in images)
            yield Message(role="user", content=f"[The images that the tools returned: {names}]", images=images)


def content(message: Message, adapt: Callable[[Json], Json], *, takes_video: bool = False) -> str | list[Any]:
    """The message's text if that is all it has, else its parts, each passed through `adapt`."""
    if message.videos and not takes_video and not message.from_history:
        log.warning("This model takes no video: %d left out of the request.", len(message.videos))
    has_video = takes_video and message.videos
    if not (message.images or message.audio or message.files or has_video or isinstance(message.content, list)):
        return message.content or ""

    message = message.loaded()
    given = message.content if isinstance(message.content, list) else [message.content] if message.content else []
    parts = [
        *({"type": "text", "text": part} if isinstance(part, str) else part for part in given),
        *map(_image, message.images or ()),
        *map(_audio, message.audio or ()),
        *map(_file, message.files or ()),
        *map(_video, message.videos or () if takes_video else ()),
    ]
    sendable = []
    for part in parts:
        try:
            sendable.append(adapt(part) if isinstance(part, dict) else part)
        except Unsendable as error:
            # An earlier message may have gone to an API that accepts this part. Failing on it would fail every later
            # run of the session.
            if not message.from_history:
                raise unsendable(str(error)) from None
            log.warning("Part of an earlier message is left out of the request. %s", error)
    return sendable or ""


@dataclass
class MediaPart:
    """The media in a content part, for an API that has another form for it. It has either a `url` or `data`."""

    kind: str
    mime_type: str | None
    url: str = ""
    data: str = ""
    """The bytes, in base64."""
    filename: str | None = None

    @property
    def is_text(self) -> bool:
        return re.match("text/|application/(json|xml|x-python|x-javascript)", self.mime_type or "") is not None


def media_in(part: Json) -> MediaPart | None:
    """None for text, and for a part in some provider's own form."""
    if (kind := _KINDS.get(name := str(part.get("type")))) is None:
        return None
    fields = as_object(part.get(name)) or {"url": part.get(name)}
    url = as_text(fields.get("url") or fields.get("file_url") or fields.get("file_data"))
    mime_type = _type_of(kind, fields["format"]) if fields.get("format") else None
    if url.startswith("data:"):
        head, _, data = url.partition(",")
        return MediaPart(kind, re.split("[:;]", head)[1], data=data, filename=fields.get("filename"))
    if url:
        return MediaPart(kind, mime_type or mimetypes.guess_type(urlsplit(url).path)[0], url=url)
    if not fields.get("data"):
        raise Unsendable("A file that was uploaded to another provider can't be sent. Pass its content.")
    return MediaPart(kind, mime_type, data=fields["data"])


def _type_of(family: str, suffix: str) -> str:
    return f"{family}/{'quicktime' if suffix == 'mov' else suffix}"


def _image(image: Image) -> Json:
    url = image.url
    if image.content is not None:
        kind = (image.format or "").lower().removeprefix("image/").replace("jpg", "jpeg")
        url = _data_url(image.content, f"image/{kind}" if kind else sniff(image.content, "image/") or "image/jpeg")
    return {"type": "image_url", "image_url": {"url": url} | ({"detail": image.detail} if image.detail else {})}


def _audio(audio: Audio) -> Json:
    if audio.content is None:
        return {"type": "input_audio", "input_audio": {"url": audio.url}}
    kind = audio.format or ("mp3" if sniff(audio.content, "audio/") else "wav")
    return {"type": "input_audio", "input_audio": {"data": base64.b64encode(audio.content).decode(), "format": kind}}


def _video(video: Video) -> Json:
    kind = (video.format or "").lower().removeprefix("video/")
    url = video.url if video.content is None else _data_url(video.content, _type_of("video", kind or "mp4"))
    return {"type": "video_url", "video_url": {"url": url, "format": kind}}


def _file(file: File) -> Json:
    if file.content is None:
        return {"type": "file", "file": {"file_url": file.url}}
    mime_type = file.mime_type or mimetypes.guess_type(file.filename or "")[0] or sniff(file.content, "")
    mime_type = mime_type or "application/pdf"
    filename = file.filename or f"file{mimetypes.guess_extension(mime_type) or ''}"
    return {"type": "file", "file": {"filename": filename, "file_data": _data_url(file.content, mime_type)}}


def _data_url(data: bytes, mime_type: str) -> str:
    return f"data:{mime_type};base64,{base64.b64encode(data).decode()}"
