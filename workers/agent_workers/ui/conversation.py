"""What was said in a run, in the order in which it was committed."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Literal

from agent_core import Message, ToolExecution
from agent_core.prompts.compaction import summary_in
from agent_core.support.ids import derived_id
from agent_core.values import records as r
from agent_core.values.state import RunState
from agent_workers.inspection import fates
from agent_workers.inspection.fates import Fate
from agent_workers.ledger import outline
from agent_workers.ledger.database import Ledger
from agent_workers.ledger.outline import FinishedStep, Outline
from agent_workers.ledger.rows import Run
from agent_workers.ui import formats
from agent_workers.ui.paging import PageRange

_ENTRIES = 100


@dataclass(kw_only=True)
class Item:
    """One message or tool call, as the page shows it."""

    kind: Literal["user", "agent", "aside", "tool"]
    """An aside is the system message, the session's history or reasoning. Asides start out collapsed."""
    text: str = ""
    label: str = ""
    attached: str = ""
    tool: ToolExecution | None = None
    member: Run | None = None
    """The member's run, if the tool call was a handoff."""
    fate: Fate | None = None
    """What became of the tool call, if the run didn't wait for it."""

    @classmethod
    def of(cls, message: Message, label: str = "") -> Item:
        """Its media are only listed by kind, because the operator's browser must not fetch what a caller sent."""
        attached = ", ".join(type(item).__name__.lower() for item in message.media)
        kind: Literal["user", "agent"] = "agent" if message.role == "assistant" else "user"
        return cls(kind=kind, text=message.text, label=label, attached=attached)


class Conversation:
    """What `conversation.html` draws: one page of journal entries, starting at the position `first`."""

    def __init__(self, ledger: Ledger, tree: Outline, run: Run, state: RunState, first: int | None) -> None:
        self._tree, self._run = tree, run
        own = (step for step in tree.finished if step.run == run.id)
        entries = [step for step in own if step.has_records or cut_short(tree, step)]
        self.page = PageRange.at(first, _ENTRIES, len(entries))
        shown = entries[self.page.part]
        records = outline.records(ledger, tree.root, [step.entry for step in shown])
        self.by_entry = {step.entry: self._items_of(step, records.get(step.entry, [])) for step in shown}
        if state.input:  # no worker has turned the input into messages yet
            self.by_entry[0] = [Item(kind="user", text=state.input.data or state.input.text)]
        self.at_end = self.page.last == len(entries)
        ended = fates.of_calls(tree, run, state)
        self.unfinished = [
            self._unfinished(call.tool, ended.get(call.tool.tool_call_id))
            for call in state.calls
            if call.status != "done" and not call.is_workflow
        ]
        self.unread = unread(ledger, run, state)

    def _items_of(self, step: FinishedStep, records: list[r.Record]) -> list[Item]:
        items = [item for record in _without_repeats(records) for item in self._items(record)]
        if own_call := next((item for item in items if item.tool), None):
            own_call.fate = fates.of_step(self._tree, step)
        return [*cut_short(self._tree, step), *items]

    def _items(self, record: r.Record) -> Iterator[Item]:
        match record:
            case r.Said(message=message, from_turn=True):
                yield _inherited_item(message)
            case r.Said(message=message):
                yield _message_item(message)
            case r.Replied(message=message, reasoning=reasoning):
                if reasoning:
                    yield Item(kind="aside", text=reasoning, label="The model's reasoning")
                if message.text:
                    yield Item(kind="agent", text=message.text)
            case r.Shown(text=text) if text.strip():
                yield Item(kind="agent", text=text.strip())
            case r.Structured(value=value, type_name=name):
                yield Item(kind="agent", text=formats.text(value), label="" if name == "json" else name)
            case r.Reasoned(text=text):
                yield Item(kind="aside", text=text, label="Reasoning")
            case r.Cut(summary=Message() as summary):
                yield Item(kind="aside", text=summary_in(summary), label="Summary of the turns above, for the model")
            case r.ToolDone(tool=tool, messages=messages):
                yield self._call(tool)
                yield from map(_message_item, messages or ())

    def _call(self, tool: ToolExecution) -> Item:
        member = self._tree.runs.get(derived_id(self._run.run_id, tool.tool_call_id))
        return Item(kind="tool", text=tool.result or "", tool=tool, member=member)

    def _unfinished(self, tool: ToolExecution, fate: Fate | None) -> Item:
        return replace(self._call(tool), text=tool.result or ("" if fate else "No result yet"), fate=fate)


def unread(ledger: Ledger, run: Run, state: RunState) -> list[Item]:
    """The messages that were sent into the run, and that no model request has had."""
    return [Item.of(each, "(not read yet)") for each in (*(state.unread or ()), *outline.mail(ledger, run))]


def cut_short(tree: Outline, step: FinishedStep) -> list[Item]:
    """What the step had streamed when it was cancelled or failed."""
    known = tree.interruption_of(step)
    reasoning = Item(kind="aside", text=(known.reasoning or "").strip(), label="The model's reasoning (cut short)")
    answer = Item(kind="agent", text=(known.text or "").strip(), label="(cut short)")
    return [item for item in (reasoning, answer) if item.text]


def _without_repeats(records: list[r.Record]) -> list[r.Record]:
    """Leaves out what would be shown twice: the text of a parsed reply, and a workflow's result as a message."""
    if any(isinstance(record, r.Structured) for record in records):
        no_text = {"message": Message(role="assistant")}
        records = [each.model_copy(update=no_text) if isinstance(each, r.Replied) else each for each in records]
    match records:
        case [r.Said(message=Message(role="assistant")), r.Shown() | r.Structured() as result]:
            return [result]
    return records


def _inherited_item(message: Message) -> Item:
    """The item for a reply or a result that a fork has taken over."""
    calls = [call["function"] for call in message.tool_calls or ()]
    what = f"call of {', '.join(call['name'] for call in calls)}" if calls else f"{message.role} message"
    text = "\n".join([message.text, *(f"{call['name']} {call['arguments']}" for call in calls)]).strip()
    return replace(_message_item(message), kind="aside", text=text, label=f"Before the fork: {what}")


def _message_item(message: Message) -> Item:
    if message.from_history or not message.keep_in_history or message.role not in ("user", "assistant"):
        label = f"Earlier {message.role} message" if message.from_history else f"{message.role.capitalize()} message"
        text = message.text or formats.text(message.tool_calls or "")
        return replace(Item.of(message, label), kind="aside", text=text)
    return Item.of(message)
