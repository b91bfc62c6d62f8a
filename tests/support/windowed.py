"""A model with a context window, which refuses what a provider would refuse."""

import json
import re
from dataclasses import dataclass, field
from itertools import takewhile
from operator import eq
from typing import Any

from agent_core import ContextLengthError, Model, Reply, ToolCall, Usage

SUMMARY = "The pages so far were dull."


def parts_of(request):
    """The tools and the messages as texts, in the order in which a provider's cache reads them."""
    messages = ([each.role, each.text, each.tool_calls, each.tool_call_id] for each in request.messages)
    return [json.dumps(part, ensure_ascii=False) for part in (request.tools, *messages)]


def as_sent(request):
    return "".join(parts_of(request))


def cached_share(requests):
    """The share of all the text that was in parts with which the request before had begun too."""
    cached, total, before = 0, 0, []
    for parts in map(parts_of, requests):
        cached += sum(len(a) for a, _ in takewhile(lambda pair: eq(*pair), zip(parts, before, strict=False)))
        total, before = total + sum(map(len, parts)), parts
    return cached / total


def is_for_a_summary(request):
    return "your summary will replace" in request.messages[0].text


@dataclass(kw_only=True, eq=False, repr=False)
class Windowed(Model):
    """Takes `window` tokens. Only `context_window` tells the runtime so."""

    id: str = "windowed"
    window: int
    answer: Any = "Done"
    """Text, a `ToolCall`, a list of them, or a function of the request that gives one of those."""
    characters_in_a_token: float = 4
    keeps_requests: bool = True
    requests: list = field(default_factory=list)
    """The requests for an answer that it took."""
    summaries: list = field(default_factory=list)
    refusals: int = 0

    def tokens(self, request):
        return int(len(as_sent(request)) / self.characters_in_a_token)

    async def respond(self, request):
        check_pairs(request.messages)
        if (tokens := self.tokens(request)) > self.window:
            self.refusals += 1
            raise ContextLengthError("That is too long.", 400)
        usage = Usage(input_tokens=tokens, output_tokens=5)
        if is_for_a_summary(request):
            self.summaries.append(request)
            return Reply(SUMMARY, usage=usage)
        self.requests += [request] if self.keeps_requests else []
        answer = self.answer(request) if callable(self.answer) else self.answer
        if isinstance(answer, str):
            return Reply(answer, usage=usage)
        return Reply(tool_calls=answer if isinstance(answer, list) else [answer], usage=usage)


def check_pairs(messages):
    awaited = []
    for message in messages:
        if message.role == "tool":
            assert message.tool_call_id == awaited.pop(0)
        else:
            assert not awaited
            awaited = [call["id"] for call in message.tool_calls or ()]
    assert not awaited


def page_text(number, size):
    return (f"Page {number} begins. " + "Some words of no interest. " * (size // 27 + 1))[: size - 5] + " End."


def page(number: int, size: int) -> str:
    """Fetch a page."""
    return page_text(number, size)


def read_result(call_id, offset=0):
    return ToolCall("read_result", json.dumps({"tool_call_id": call_id, "offset": offset}))


def reads_pages(count, size, *, then_the_first=False):
    """An `answer` that fetches so many pages, one at a time. It may then read the first back, and answer with it."""

    def answer(request):
        calls = (
            each.tool_calls[-1] for each in reversed(request.messages) if each.tool_calls and not each.from_history
        )
        last = next(calls, None)
        if last and last["function"]["name"] == "read_result":
            return request.messages[-1].text
        number = json.loads(last["function"]["arguments"])["number"] + 1 if last else 1
        if number <= count:
            return ToolCall("page", json.dumps({"number": number, "size": size}), f"page-{number}")
        return read_result("page-1") if then_the_first else "Done"

    return answer


def follows_the_notes(parts):
    """An `answer` that reads one page to its end, as each part's note says to. It adds the parts to `parts`."""

    def answer(request):
        part, _, note = request.messages[-1].text.partition("\n[That was characters")
        parts.append(part)
        found = re.search(r'read_result\(tool_call_id="(.*)", offset=(\d+)\)', note)
        return read_result(found[1], int(found[2])) if found else "Done"

    return answer
