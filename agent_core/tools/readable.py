"""A tool's result as text. That is its `str()`, except where `str()` would hide or mangle the data."""

from __future__ import annotations

import dataclasses
import io
import re
from collections import deque
from collections.abc import Iterable, Iterator, Mapping, ValuesView
from enum import Enum
from itertools import islice
from types import SimpleNamespace
from typing import Any

from pydantic import BaseModel

from agent_core.values.limits import DEFAULT_LIMITS
from agent_core.values.media import Audio, File, Image, Video, sniff
from agent_core.values.response import RunResponse, as_text

_MEDIA = (Image, Audio, Video, File)

_PLAIN = (str, int, float, type(None), Enum, type)
_WHOLE_FORMS = ("to_csv", "write_csv", "to_pylist", "to_list", "tolist", "_repr_png_")
"""The methods with which tables, arrays and pictures give all their data. Their `str()` may leave most of it out."""
_LONGEST_ID = 64
"""Binary data of up to this many bytes inside a result is an id or a digest, and not a file."""
_ADDRESS = re.compile(r"<.* at 0x[0-9a-fA-F]+.*>", re.DOTALL)


class Reading:
    """Replaces the parts of a result that `str()` would hide, at any depth, and leaves the rest as it is."""

    def __init__(self, most_items: int) -> None:
        self.media: list[Image | Audio | Video | File] = []
        self.opaque: list[str] = []
        """The types of the objects that have no text but their address."""
        self._most_items = most_items
        """An iterator may be endless. This many items are enough to put the result over its limit."""
        self._within: set[int] = set()

    def text(self, value: object) -> str:
        """Media at the top, or in a list there, are only collected. The other items then take a line each."""
        shown = self._shown(value)
        items = shown if isinstance(shown, list | tuple) else [shown]
        if not any(isinstance(item, _Collected) for item in items):
            return str(shown)
        return "\n".join(str(item) for item in items if not isinstance(item, _Collected))

    def _shown(self, value: Any) -> Any:
        if isinstance(value, _PLAIN) or id(value) in self._within:
            return value
        if isinstance(value, _MEDIA):
            self.media.append(value)
            return _Collected(f"[{type(value).__name__} {len(self.media)}]")
        self._within.add(id(value))
        try:
            if (parts := _parts(value)) is None:
                return value if (data := self._data(value)) is value else self._shown(data)
            shown = [self._shown(part) for part in (parts.values() if isinstance(parts, Mapping) else parts)]
        finally:
            self._within.remove(id(value))
        if all(a is b for a, b in zip(shown, parts.values() if isinstance(parts, Mapping) else parts, strict=True)):
            return value
        return dict(zip(parts, shown, strict=True)) if isinstance(parts, Mapping) else shown

    def _data(self, value: Any) -> Any:
        """What the object holds, if its `str()` doesn't show that. Otherwise the object itself."""
        if isinstance(value, bytes | bytearray | memoryview):
            data, is_nested = _from_bytes(bytes(value)), len(self._within) > 1
            return value if is_nested and len(value) <= _LONGEST_ID and isinstance(data, File) else data
        if isinstance(value, RunResponse):
            return as_text(value.content)
        if isinstance(value, io.IOBase) and not value.closed and value.readable():
            return value.getvalue() if hasattr(value, "getvalue") else value.read()
        if isinstance(value, Iterator) and not isinstance(value, io.IOBase):
            return list(islice(value, self._most_items))
        text = str(value)
        is_label = text.startswith("<") and not _has_own_str(value)
        if (is_label or "..." in text or "…" in text) and (whole := _whole_form(value)) is not None:
            fits = isinstance(whole, bytes) or len(str(whole)) < self._most_items
            return whole if fits else f"{text}\n[This is only a part. The whole is too large to show.]"
        return self._behind_label(value, text) if is_label else value

    def _behind_label(self, value: Any, label: str) -> Any:
        """For an object whose text is only such as `<Response [200]>`."""
        if isinstance(getattr(value, "status_code", None), int) and hasattr(value, "text"):
            status, is_text = f"HTTP {value.status_code}", "\ufffd" not in value.text
            return f"{status}\n{value.text}" if is_text else [status, getattr(value, "content", value.text)]
        # An XML element iterates over its children, which leaves out all of its text.
        if isinstance(value, Iterable) and not (isinstance(value, io.IOBase) or hasattr(value, "tag")):
            return dict(value) if callable(getattr(value, "keys", None)) else list(islice(value, self._most_items))
        if _ADDRESS.fullmatch(label):  # its attributes aren't shown instead, since they may hold a password
            self.opaque.append(type(value).__name__)
            return f"<{type(value).__name__}>"
        return value


def text_of(result: object) -> str:
    """For the result of a call that the caller has executed, which can hold no files."""
    reading = Reading(DEFAULT_LIMITS.max_tool_result_bytes)
    text = reading.text(result)
    if unfit := [*reading.opaque, *(type(each).__name__ for each in reading.media)]:
        raise ValueError(f"A result must be text or data, and this one holds an object of type {unfit[0]}.")
    return text


class _Collected(str):
    """Stands in the text where a medium was."""


def _parts(value: Any) -> Mapping[Any, Any] | list[Any] | None:
    """The values that the `str()` of a container shows. None for any other object."""
    if isinstance(value, dict):
        return value
    if isinstance(value, tuple) and hasattr(value, "_asdict"):
        return dict(value._asdict())
    if isinstance(value, list | tuple | set | frozenset | deque | ValuesView):
        return list(value)
    if isinstance(value, SimpleNamespace):
        return vars(value)
    if isinstance(value, BaseModel) and type(value).__str__ is BaseModel.__str__:
        return dict(value.__repr_args__())
    if dataclasses.is_dataclass(value) and not _has_own_str(value):
        return {field.name: getattr(value, field.name, None) for field in dataclasses.fields(value) if field.repr}
    return None


def _has_own_str(value: object) -> bool:
    return any("__str__" in vars(kind) for kind in type(value).__mro__[:-1])


def _whole_form(value: Any) -> Any:
    if getattr(getattr(value, "dtype", None), "kind", None) in ("m", "M"):  # `tolist` gives NumPy's times as numbers
        value = value.astype(str)
    return next((getattr(value, name)() for name in _WHOLE_FORMS if hasattr(type(value), name)), None)


def _from_bytes(content: bytes) -> str | Image | File:
    if not sniff(content, "application/"):
        try:
            return content.decode()
        except UnicodeDecodeError:
            pass
    return Image(content=content) if sniff(content, "image/") else File(content=content)
