"""Finds the JSON documents in a response body, whether it is server-sent events or one plain document."""

from __future__ import annotations

import json
from collections.abc import Iterator

from agent_core.errors import ModelProviderError

_decode = json.JSONDecoder(strict=False).decode


def parse(data: bytes) -> object:
    """The JSON value in `data`, or else its text."""
    text = data.decode(errors="replace").removeprefix("\ufeff")
    try:
        return _decode(text)
    except (ValueError, RecursionError):
        return text


class Framing:
    """Splits a body into events, going by its content and not by its Content-Type.

    Servers mislabel bodies, ignore `stream`, and put plain JSON errors in streams.
    """

    def __init__(self) -> None:
        self.done = False
        """`[DONE]` has arrived."""
        self._unfinished: list[bytes] = []
        self._after_cr = False
        self._data = b""
        self._is_error = False
        self._plain: list[bytes] = []

    def feed(self, chunk: bytes) -> Iterator[object]:
        """The events that `chunk` completes."""
        if self._after_cr:
            chunk = chunk.removeprefix(b"\n")
        self._after_cr = chunk.endswith(b"\r")
        for line in chunk.splitlines(keepends=True):
            self._unfinished.append(line)
            if line.endswith((b"\n", b"\r")) and (event := self._end_line()) is not None:
                yield event

    def close(self) -> Iterator[object]:
        """Yields the last event if it lacked only its newline.

        Half an event is dropped, so the reply stays unfinished.
        """
        if self._unfinished and (event := self._end_line()) is not None:
            yield event

    @property
    def plain(self) -> bytes:
        """What the body held outside of events."""
        return b"\n".join(self._plain).strip()

    def _end_line(self) -> object:
        line = b"".join(self._unfinished).removeprefix(b"\xef\xbb\xbf").rstrip(b"\r\n")
        self._unfinished.clear()
        field, _, value = line.partition(b":")
        if self.done:
            return None
        if field in (b"data", b"error"):  # llama.cpp has a field of its own for errors
            self._is_error |= field == b"error"
            return self._add_data(value.strip())
        if not line:
            return self._end_event()
        if field == b"event":
            self._is_error = value.strip() == b"error"
        elif field not in (b"", b"id", b"retry"):
            self._plain.append(line)
        return None

    def _add_data(self, value: bytes) -> object:
        if value == b"[DONE]" and not self._data:
            self.done = True
            return None
        # Trying to parse after each line handles JSON that spans lines, and events with no blank line between them.
        self._data += value
        event = parse(self._data)
        if isinstance(event, str):
            return None
        self._data = b""
        return {"error": event} if self._is_error and not (isinstance(event, dict) and "error" in event) else event

    def _end_event(self) -> object:
        data, is_error = self._data.decode(errors="replace"), self._is_error
        self._data, self._is_error = b"", False
        if data and is_error:
            return {"error": data}
        if data.startswith(("{", "[")):  # any other text is a keep-alive
            raise ModelProviderError(f"The stream held an event that isn't JSON: {data[:200]}")
        return None
