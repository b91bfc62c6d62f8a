"""What was said in a run, in the order in which it was committed."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from agent_core import Message, ToolExecution
from agent_core.support.ids import derived_id
from agent_core.values import records as r
from agent_core.values.state import RunState
from agent_workers.ledger import outline
from agent_workers.ledger.database import Ledger
from agent_workers.ledger.outline import Outline
from agent_workers.ledger.rows import Run
from agent_workers.ui import formats
from agent_workers.ui.paging import Window

_ENTRIES = 100


@dataclass(kw_only=True)
class Remark:
    kind: Literal["user", "agent", "aside", "tool"]
    """An aside is folded away: the system message, the session's history and reasoning."""
    text: str = ""
    label: str = ""
    attached: str = ""
    tool: ToolExecution | None = None
    member: Run | None = None
    """The run to which the tool call was a handoff."""


class Conversation:
    def __init__(self, ledger: Ledger, tree: Outline, run: Run, state: RunState, first: int | None) -> None:
        self._tree, self._run = tree, run
        entries = [entry.entry for entry in tree.finished if entry.run == run.id and entry.has_records]
        self.window = Window.at(first, _ENTRIES, len(entries))
        self.remarks: dict[int, list[Remark]] = {
            entry: [remark for record in _without_echo(records) for remark in self._remarks(record)]
            for entry, records in outline.records(ledger, tree.root, entries[self.window.part]).items()
        }
        if state.input:  # no worker has made messages of it yet
            self.remarks[0] = [Remark(kind="user", text=state.input.text)]
        self.at_end = self.window.last == len(entries)
        self.unfinished = [self._call(call.tool) for call in state.calls if call.status != "done"]

    def _remarks(self, record: r.Record) -> Iterator[Remark]:
        match record:
            case r.Said(message=message):
                yield _said(message)
            case r.Replied(message=message) if message.text:
                yield Remark(kind="agent", text=message.text)
            case r.Shown(text=text) if text.strip():
                yield Remark(kind="agent", text=text.strip())
            case r.Structured(value=value, type_name=name):
                yield Remark(kind="agent", text=formats.text(value), label=name)
            case r.Reasoned(text=text):
                yield Remark(kind="aside", text=text, label="Reasoning")
            case r.ToolDone(tool=tool, messages=messages):
                yield self._call(tool)
                yield from map(_said, messages or ())

    def _call(self, tool: ToolExecution) -> Remark:
        member = self._tree.runs.get(derived_id(self._run.run_id, tool.tool_call_id))
        return Remark(kind="tool", text=tool.result or "", tool=tool, member=member)


def _without_echo(records: list[r.Record]) -> list[r.Record]:
    """Structured content stands for the reply from which it was parsed."""
    parsed = any(isinstance(record, r.Structured) for record in records)
    return [record for record in records if not (parsed and isinstance(record, r.Replied))]


def _said(message: Message) -> Remark:
    """Media are named and never shown: a browser must not fetch or open what a caller sent."""
    attached = ", ".join(type(item).__name__.lower() for item in message.media)
    if message.from_history or not message.keep_in_history or message.role not in ("user", "assistant"):
        label = f"Earlier {message.role} message" if message.from_history else f"{message.role.capitalize()} message"
        text = message.text or formats.text(message.tool_calls or "")
        return Remark(kind="aside", text=text, label=label, attached=attached)
    return Remark(kind="user" if message.role == "user" else "agent", text=message.text, attached=attached)
