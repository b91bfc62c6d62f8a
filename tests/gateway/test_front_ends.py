"""The messages that chat front ends and SDKs send, and the run that each chat becomes."""

import pytest

from agent_workers.gateway.chat_request import Chat

ASK = {"role": "user", "content": "Go"}


def request_for(*messages):
    return Chat.from_dict({"model": "desk", "messages": list(messages)}).as_request(None)


def history(*messages):
    return request_for(*messages, ASK).messages


def calling(*ids, arguments="{}"):
    calls = [{"id": each, "type": "function", "function": {"name": "clock", "arguments": arguments}} for each in ids]
    return {"role": "assistant", "content": None, "tool_calls": calls}


def result(call_id, content):
    return {"role": "tool", "tool_call_id": call_id, "name": "clock", "content": content}


def results_by_call(messages):
    """Each call's tool and result, as a server would pair them."""
    calls = [call for message in messages for call in message.tool_calls or ()]
    results = {message.tool_call_id: message.content for message in messages if message.role == "tool"}
    assert sorted(call["id"] for call in calls) == sorted(results)
    return [(call["function"]["name"], results[call["id"]]) for call in calls]


@pytest.mark.parametrize(
    ("fields", "text"),
    [
        ({}, ""),
        ({"content": None, "tool_calls": None, "function_call": None, "refusal": None, "audio": None}, ""),
        ({"content": [], "tool_calls": [], "name": ""}, ""),
        ({"content": None, "refusal": "No."}, "No."),
        ({"content": [{"type": "refusal", "refusal": "No."}]}, "No."),
        ({"content": ["One", {"type": "text", "text": "Two", "cache_control": {"type": "ephemeral"}}]}, "One\nTwo"),
        ({"content": [{"type": "thinking", "thinking": "Hm"}, {"type": "text", "text": "Yes"}]}, "Yes"),
        ({"content": "Yes", "reasoning_content": "Hm", "annotations": []}, "Yes"),
    ],
)
def test_an_earlier_answer_in_any_form_is_its_text(fields, text):
    [message] = history({"role": "assistant", **fields})

    assert (message.content, message.tool_calls, message.name, message.from_history) == (text, None, None, True)


def test_an_image_may_be_a_bare_url_and_a_data_url_may_have_parameters():
    image = {"type": "image_url", "image_url": "data:image/png;base64,AAAA"}
    file = {"type": "file", "file": {"file_data": "data:text/plain;charset=utf-8;base64,SGk="}}

    request = request_for({"role": "user", "content": [image, file]})

    assert (request.message, request.images[0].content, request.files[0].content) == ("", bytes(3), b"Hi")


def test_what_follows_the_question_does_not_displace_it():
    rule = {"role": "developer", "content": "Be brief"}

    request = request_for(ASK, {"role": "assistant", "content": ""}, rule)

    assert request.message == "Go"
    assert [(each.role, each.content, each.from_history) for each in request.messages] == [("system", "Be brief", True)]


def test_an_answer_that_was_begun_stays_after_the_question():
    [begun] = request_for(ASK, {"role": "assistant", "content": "Once"}).messages

    assert (begun.content, begun.from_history) == ("Once", False)


@pytest.mark.parametrize("ids", [("a", "b"), ("a", "a"), ("", ""), (None, None), ("", "call00001")])
def test_each_result_finds_its_call_whatever_ids_they_have(ids):
    turns = [
        message for turn in "12" for message in (calling(*ids), result(ids[0], f"{turn}a"), result(ids[1], f"{turn}b"))
    ]

    assert [text for _, text in results_by_call(history(*turns))] == ["1a", "1b", "2a", "2b"]


def test_results_may_come_in_another_order_than_their_calls():
    messages = history(calling("a", "b"), result("b", "Second"), result("a", "First"))

    assert results_by_call(messages) == [("clock", "First"), ("clock", "Second")]


def test_a_result_whose_call_was_trimmed_away_gets_one():
    messages = history(result("a", "Noon"), {"role": "function", "name": "weather", "content": None})

    assert [message.role for message in messages] == ["assistant", "tool", "tool"]
    assert results_by_call(messages) == [("clock", "Noon"), ("weather", "")]


@pytest.mark.parametrize(
    ("given", "sent"),
    [("", "{}"), (None, "{}"), ({"city": "Å"}, '{"city": "Å"}'), ('{"a":', '{"input": "{\\"a\\":"}')],
)
def test_a_calls_arguments_are_always_a_json_object(given, sent):
    [message] = history(calling("a", arguments=given))

    assert message.tool_calls[0]["function"]["arguments"] == sent
