"""What passes between a run and code that was written for Agno: its agent, its call, its results and its exceptions."""

from __future__ import annotations

import base64
import inspect
import mimetypes
from collections.abc import AsyncIterator, Awaitable, Iterator
from contextlib import suppress
from typing import Any

from agent_core.errors import RetryAgentRun, StopAgentRun
from agent_core.tools.foreign.shapes import agnos_in, has
from agent_core.values.media import Audio, File, Image, Media, Video
from agent_core.values.response import as_text

_IN_A_RESULT: dict[str, type[Media]] = {"images": Image, "audios": Audio, "videos": Video, "files": File}


class _View:
    """Adds to one of our objects the names that Agno's has. Other reads, and all writes, go to that object."""

    def __init__(self, ours: Any, **own: Any) -> None:
        vars(self).update(own, _ours=ours)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._ours, name)

    def __setattr__(self, name: str, value: Any) -> None:
        setattr(self._ours, name, value)


class AgentView(_View):
    """Stands for Agno's `Agent`, and for the `RunContext` that later releases give instead."""

    def __init__(self, agent: Any, *, takes_media: bool = True) -> None:
        added: list[Media] = []
        adders = {
            "add_image": lambda image: added.append(_medium(Image, image)),
            "add_audio": lambda audio: added.append(_medium(Audio, audio)),
            "add_video": lambda video: added.append(_medium(Video, video)),
        }
        super().__init__(agent, added=added, **(adders if takes_media else {}))

    @property
    def dependencies(self) -> Any:
        return self.context

    def posing_as(self, kind: type) -> Any:
        """A view that passes `isinstance`, since Agno checks a tool's arguments against their annotations."""
        return _Posing(self, _kind=kind)


class _Posing(_View):
    __class__ = property(lambda self: self._kind)


class CallView(_View):
    """Stands for Agno's `FunctionCall`."""

    error = None
    """No hook sees a call that has failed."""

    def get_call_str(self) -> str:
        return f"{self.function.name}({', '.join(f'{name}={value}' for name, value in self.arguments.items())})"


def result_of(value: Any, added: list[Media]) -> Any:
    """A tool's result in our terms, followed by the media that the tool has added by the time that it ends."""
    if inspect.isawaitable(value):
        return _awaited(value, added)
    if isinstance(value, AsyncIterator):
        return _async_pieces(value, added)
    if inspect.isgenerator(value):
        return _pieces(value, added)
    if "ToolResult" in agnos_in(value):
        media = [
            _medium(kind, each) for name, kind in _IN_A_RESULT.items() for each in getattr(value, name, None) or ()
        ]
        value, added = value.content, [*media, *added]
    return [value, *added] if added else value


async def _awaited(value: Awaitable[Any], added: list[Media]) -> Any:
    return result_of(await value, added)


def _pieces(items: Iterator[Any], added: list[Media]) -> Iterator[Any]:
    yield from map(_piece, items)
    yield from added


async def _async_pieces(items: AsyncIterator[Any], added: list[Media]) -> AsyncIterator[Any]:
    async for item in items:
        yield _piece(item)
    for medium in added:
        yield medium


def _piece(item: Any) -> Any:
    """A tool may pass on the stream of an Agno agent that it runs. Only the text of that is its result."""
    if not (agnos_in(item) and has(item, "event")):
        return item
    return as_text(item.content) if item.event.endswith(("RunResponseContent", "RunContent")) else ""


def _medium(kind: type[Media], theirs: Any) -> Media:
    fields = {name: value for name, value in theirs if value is not None}
    content = fields.get("content") or fields.get("base64_audio")
    content = content.encode() if isinstance(content, str) else content
    if content and kind is not File:
        with suppress(ValueError):  # some of Agno's toolkits put base64 here, and others the bytes themselves
            content = base64.b64decode(content, validate=True)
    if suffix := mimetypes.guess_extension(fields.get("mime_type", "")):
        fields.setdefault("format", suffix.removeprefix("."))
    return kind(**{name: value for name, value in fields.items() if name in kind.model_fields} | {"content": content})


def steering(error: Any) -> RetryAgentRun | StopAgentRun:
    messages = [("user", error.user_message), ("assistant", error.agent_message)]
    messages += [("user", each) for each in error.messages or ()]
    kind = StopAgentRun if error.stop_execution else RetryAgentRun
    return kind(str(error), messages=[_message(role, each) for role, each in messages if each])


def _message(role: str, given: Any) -> Any:
    if isinstance(given, str):
        return {"role": role, "content": given}
    if not agnos_in(given):
        return given
    kinds: dict[str, type[Media]] = {"images": Image, "audio": Audio, "videos": Video, "files": File}
    media = {name: [_medium(kind, each) for each in getattr(given, name) or ()] or None for name, kind in kinds.items()}
    return {"role": given.role, "content": given.content, **media}
