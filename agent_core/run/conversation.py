"""A run's messages as its model is shown them. After a cut, this holds only what later requests need."""

from __future__ import annotations

import copy
from typing import Self

from agent_core.models.lenient_json import as_count
from agent_core.values import records as r
from agent_core.values.last_sent import LastSent
from agent_core.values.limits import size_of
from agent_core.values.media import Image
from agent_core.values.messages import Message

BYTES_IN_A_TOKEN = 4
"""The estimate for text that no provider has counted yet."""
MESSAGE_OVERHEAD = 24
BYTES_FOR_AN_IMAGE = 750 * BYTES_IN_A_TOKEN


def measure(message: Message, model_id: str | None = None) -> int:
    """Roughly the bytes of text that a message adds to a request. A tool's image counts as text of the same cost.

    A reply's thinking counts only for the model that wrote it, since no other is sent it.
    """
    size = MESSAGE_OVERHEAD + size_of(message.text)
    for call in message.tool_calls or ():
        size += size_of(call)
    if model_id and message.provider_data and message.metrics and message.metrics.get("model") == model_id:
        # Thinking may be encrypted, so only the provider's count tells its length.
        size = max(size, as_count(message.metrics.get("output_tokens")) * BYTES_IN_A_TOKEN)
    return size + (BYTES_FOR_AN_IMAGE * len(message.images or ()) if message.role == "tool" else 0)


class Conversation:
    def __init__(self) -> None:
        self.asked = ""
        self.call_ids: set[str] = set()
        self.size = 0
        """The sum of `measure` over the messages, without any thinking."""
        self.has_unmeasured_media = False
        """Whether any message but a tool's result has had media, which `size` leaves out."""
        self.has_tool_images = False
        self.last_request: r.Counted | None = None
        """The latest request that the model answered."""
        self.last_reply: Message | None = None
        self.opening: list[Message] = []
        """The messages that came before the first reply, except for history."""
        self.summary: Message | None = None
        self.wholes: dict[str | None, Message] = {}
        """The whole of each result that is shown in part, by call id."""
        self.last_sent = LastSent()
        self._messages: list[Message] = []
        self._thinking: dict[str, int] = {}
        """What each model's own thinking adds to the size, by the model's id."""
        self._spent: r.Spent | None = None
        self._results: dict[str, tuple[Message, list[Message]]] = {}
        """The latest reply's results so far, each with its tool's extra messages."""
        self._results_at, self._unordered = 0, False

    def add(self, record: r.Record) -> None:
        match record:
            case r.Asked():
                self.asked = record.text
            case r.Said(message=message):
                self.opening += [] if message.from_history or record.from_turn else [message]
                self._append(message)
                if record.answers:
                    self.last_request, self.last_reply = record.answers, message
            case r.Spent():
                self._spent = record
            case r.Replied():
                assert self._spent is not None, "a reply's Spent record comes just before it"
                usage, model_id = self._spent.usage, self._spent.model
                size = self.size_for(model_id)
                self.last_request = r.Counted(size, usage.input_tokens, model_id, usage.output_tokens)
                self._append(reply := record.message.model_copy(update={"metrics": self._spent.metrics}))
                self.last_reply = reply
            case r.ToolDone(tool=tool):
                assert self.last_reply is not None
                at = self.last_reply.created_at
                result = Message(role="tool", content=tool.result, tool_call_id=tool.tool_call_id, created_at=at)
                self._put_result(tool.tool_call_id, result, record.messages or [])
            case r.Produced(call_id=str(call_id)):
                if images := [file.as_media() for file in record.files if file.can_be_seen]:
                    self._add_images(call_id, images)
            case r.Cut():
                self._apply(record)

    def size_for(self, model_id: str) -> int:
        return self.size + self._thinking.get(model_id, 0)

    def messages(self) -> list[Message]:
        self._order_results()
        return self._messages.copy()

    def copy(self) -> Self:
        twin = copy.copy(self)
        vars(twin).update({name: each.copy() for name, each in vars(self).items() if type(each) in (list, dict, set)})
        return twin

    def _append(self, message: Message) -> None:
        self._order_results()
        self._messages.append(message)
        self._results, self._results_at = {}, len(self._messages)
        self.call_ids.update(call["id"] for call in message.tool_calls or ())
        self._count(message)
        self.has_unmeasured_media |= bool(message.media)

    def _count(self, message: Message) -> None:
        self.size += (size := measure(message))
        if message.provider_data and message.metrics and (writer := message.metrics.get("model")):
            self._thinking[writer] = self._thinking.get(writer, 0) + measure(message, writer) - size

    def _put_result(self, call_id: str, result: Message, extras: list[Message]) -> None:
        self._results[call_id], self._unordered = (result, extras), True
        self.size += sum(map(measure, (result, *extras)))
        self.has_unmeasured_media |= any(extra.media for extra in extras)

    def _add_images(self, call_id: str, images: list[Image]) -> None:
        if call_id in self._results:
            result, extras = self._results[call_id]
            self._results[call_id], self._unordered = (result.model_copy(update={"images": images}), extras), True
        else:  # a fork has taken the result over
            at = next(at for at in reversed(range(len(self._messages))) if self._messages[at].tool_call_id == call_id)
            self._messages[at] = self._messages[at].model_copy(update={"images": images})
        self.size += BYTES_FOR_AN_IMAGE * len(images)
        self.has_tool_images = True

    def _order_results(self) -> None:
        """Puts the latest reply's tool results in call order. They arrive in any order, and are sorted on demand."""
        if not self._unordered:
            return
        calls = self._messages[self._results_at - 1].tool_calls or ()
        done = [self._results[call["id"]] for call in calls if call["id"] in self._results]
        extras = (extra for _, extras in done for extra in extras)
        self._messages[self._results_at :] = [*(result for result, _ in done), *extras]
        self._unordered = False

    def _apply(self, cut: r.Cut) -> None:
        shown: dict[int, Message] = dict(enumerate(self.messages()))
        for position, text in cut.replaced.items():
            whole = self.wholes.pop((result := shown[position]).tool_call_id, result)
            images = (whole.images or [])[: cut.shortened.get(position, 0)]
            shown[position] = whole.model_copy(update={"content": text, "images": images or None})
            self.wholes |= {whole.tool_call_id: whole} if position in cut.shortened else {}
        for position in cut.summarised:
            self.wholes.pop(shown[position].tool_call_id, None)
        if cut.summary:
            *others, last = cut.summarised
            shown[last] = self.summary = cut.summary
            for position in others:
                del shown[position]
        self._messages, self._results = list(shown.values()), {}
        self.size, self._thinking = 0, {}
        for message in self._messages:
            self._count(message)
