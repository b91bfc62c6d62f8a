"""Groups the tool call fragments of a Chat Completions stream into whole calls."""

from __future__ import annotations

import json
from dataclasses import dataclass

from agent_core.models.assembly import argument_text
from agent_core.models.lenient_json import Json, as_object, as_text


@dataclass
class DraftCall:
    id: str = ""
    name: str = ""
    arguments: str = ""
    extra_content: object = None
    """Gemini's thought signature."""
    named_again: bool = False
    """A name arrived after the last piece of arguments. It either repeats this call's name or starts the next call."""

    @property
    def is_complete(self) -> bool:
        if not self.arguments.rstrip().endswith("}"):
            return False
        try:
            json.loads(self.arguments, strict=False)
        except (ValueError, RecursionError):
            return False
        return True

    def is_followed_by(self, call_id: str, name: str, arguments: str) -> bool:
        """Whether a fragment at this call's index starts another call."""
        if name and self.name:
            if call_id and self.id and call_id != self.id:
                return True
            if name != self.name and (self.is_complete or not (self.arguments or call_id)):
                return True
        return bool(self.name and (name or self.named_again) and arguments.strip()) and self.is_complete


class CallCollector:
    """Decides which call each fragment belongs to.

    Neither `index` nor `id` is enough alone: servers omit them, or give the same value to several calls.
    """

    def __init__(self) -> None:
        self._drafts: list[DraftCall] = []
        self._at_index: dict[str, DraftCall] = {}
        self._with_id: dict[tuple[str, str], DraftCall] = {}

    @property
    def calls(self) -> list[DraftCall]:
        return [call for call in self._drafts if call.name or call.arguments]

    def add(self, fragment: Json) -> bool:
        """Adds a fragment to its call. Returns whether it held anything new."""
        function = as_object(fragment.get("function"))
        index = "" if fragment.get("index") is None else str(fragment["index"])
        call_id, name = str(fragment.get("id") or ""), as_text(function.get("name"))
        arguments = argument_text(function.get("arguments"))

        call = self._with_id.get((index, call_id)) or self._at_index.get(index)
        if call is None or call.is_followed_by(call_id, name, arguments):
            if call and call.named_again:  # the new call's name and id came earlier, and looked like a repeat
                name, call_id = name or call.name, call_id or call.id
            call = DraftCall()
            self._drafts.append(call)
        self._at_index[index] = self._at_index[""] = call
        if call_id:
            self._with_id[index, call_id] = call

        is_new = bool(arguments or (name and not call.name))
        if call.arguments == "{}" and arguments.startswith("{"):  # the "{}" was only a placeholder
            call.arguments = ""
        call.named_again = not arguments.strip() and (call.named_again or bool(name and call.name))
        call.id = call.id or call_id
        call.name = call.name or name
        call.arguments += arguments
        call.extra_content = fragment.get("extra_content") or call.extra_content
        return is_new
