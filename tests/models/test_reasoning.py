"""The forms in which servers send a model's reasoning."""

import pytest
from openai.types.responses import (
    ResponseReasoningItem,
    ResponseReasoningSummaryTextDeltaEvent,
    ResponseReasoningTextDeltaEvent,
)
from pydantic import TypeAdapter

from agent_core import OpenAILike, OpenAIResponses
from agent_core.support.concurrency import on_loop
from tests.models.test_responses import said, text_delta
from tests.models.wire import ask, completion, delta, finish, plain, request, stream

EVENT = TypeAdapter(ResponseReasoningSummaryTextDeltaEvent | ResponseReasoningTextDeltaEvent)


def detail(text, index=0, kind="text"):
    return {"reasoning_details": [{"type": f"reasoning.{kind}", kind: text, "index": index}]}


FORMS = {
    "reasoning_content": lambda text: {"reasoning_content": text},
    "reasoning": lambda text: {"reasoning_content": "", "reasoning": text},
    "both": lambda text: {"reasoning_content": text, "reasoning": text},
    "details": detail,
    "a summary in details": lambda text: detail(text, kind="summary"),
    "reasoning and details": lambda text: {"reasoning": text} | detail(text),
    "thinking parts": lambda text: {"content": [{"type": "thinking", "thinking": [{"type": "text", "text": text}]}]},
    "thinking as text": lambda text: {"content": [{"type": "thinking", "thinking": text}]},
}


@pytest.fixture
def chat(wire):
    return OpenAILike(id="m", base_url=wire.url)


@pytest.fixture
def responses(wire):
    return OpenAIResponses(id="m", base_url=wire.url, api_key="k")


def heard(model):
    """The answer and the reasoning, in the order in which their pieces came."""
    pieces = []
    asked = request(on_text=lambda text: pieces.append({"said": text}), on_reasoning=pieces.append)
    reply = on_loop(model.respond(asked)).result(30)
    assert "".join(piece for piece in pieces if isinstance(piece, str)) == reply.reasoning
    return pieces


@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
def test_chat_completions_give_reasoning_once_and_apart(wire, chat, form):
    pieces = [delta(**form(text)) for text in ("Hm \ud83e", "\udd14, so.")]
    wire.script(stream(*pieces, delta(content="Yes"), finish()), completion(**form("Hm, so.")))
    assert heard(chat) == ["Hm ", "🤔, so.", {"said": "Yes"}]
    reply = ask(chat)
    assert (reply.reasoning, reply.content) == ("Hm, so.", "")


def test_reasoning_that_is_repeated_in_a_later_chunk_is_read_once(wire, chat):
    wire.script(stream(delta(reasoning="Hm"), delta(content="Yes", **detail("Hm")), finish()))
    assert heard(chat) == ["Hm", {"said": "Yes"}]


def test_blocks_are_set_apart_and_what_is_not_readable_is_left_out(wire, chat):
    sealed = {"reasoning": {"effort": "low"}, "reasoning_details": [{"type": "reasoning.encrypted", "data": "xyz"}]}
    wire.script(stream(delta(**detail("One")), delta(**sealed), delta(**detail("Two", 1)), finish()))
    assert heard(chat) == ["One", "\n\nTwo"]


def test_think_tags_stay_in_the_answer(wire, chat):
    wire.script(completion(content="<think>Hm</think>Yes"))
    assert heard(chat) == [{"said": "<think>Hm</think>Yes"}]


def thought(summary=(), content=()):
    item = {
        "type": "reasoning",
        "id": "rs_1",
        "summary": [{"type": "summary_text", "text": text} for text in summary],
        "content": [{"type": "reasoning_text", "text": text} for text in content],
    }
    ResponseReasoningItem.model_validate(item)
    return item


def deltas_of(item):
    for field, kind in (("content", "reasoning_text"), ("summary", "reasoning_summary_text")):
        for index, part in enumerate(item[field]):
            place = {"item_id": item["id"], "output_index": 0, "sequence_number": 0, f"{field}_index": index}
            for letter in part["text"]:
                yield {"type": f"response.{kind}.delta", "delta": letter, **place}


@pytest.mark.parametrize("how", ["whole", "as items", "as deltas"])
@pytest.mark.parametrize(
    "thoughts",
    [
        [thought(summary=["Ab", "Cd"]), thought(), thought(summary=["Ef"])],
        [thought(content=["Ab", "Cd"]), thought(content=["Ef"])],
        [thought(summary=["Short"], content=["Ab", "Cd", "Ef"])],
    ],
    ids=["summaries", "text", "both"],
)
def test_the_responses_api_gives_reasoning_once_and_before_the_answer(wire, responses, thoughts, how):
    body, events = {"status": "completed", "output": [*thoughts, said("Yes")]}, []
    for item in thoughts:
        for event in deltas_of(item) if how == "as deltas" else ():
            EVENT.validate_python(event)
            events.append(event)
        events.append({"type": "response.output_item.done", "item": item})
    events += [text_delta("Yes"), {"type": "response.completed", "response": body}]
    wire.script(plain(body) if how == "whole" else stream(*events))

    *reasoning, answer = heard(responses)

    assert ("".join(reasoning), answer) == ("Ab\n\nCd\n\nEf", {"said": "Yes"})
    assert (len(reasoning) == 6) == (how == "as deltas")
