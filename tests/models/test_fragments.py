import json
from itertools import pairwise

from hypothesis import HealthCheck, given, seed, settings
from hypothesis import strategies as st

from agent_core.models.chat_reply import ChatAssembler
from agent_core.models.framing import Framing
from tests.models.wire import call, delta, event, finish, fragment

texts = st.text('a {}"\\\n:é😀\u2028', max_size=6)
arguments = st.dictionaries(texts, texts | st.dictionaries(texts, st.integers(), max_size=1), max_size=2)
calls = st.lists(st.tuples(st.sampled_from("fg"), arguments), max_size=4)


def cut(data, whole):
    points = sorted(data.draw(st.lists(st.integers(0, len(whole)), max_size=6)))
    return [whole[start:end] for start, end in pairwise([0, *points, len(whole)])]


def in_utf16_units(text):
    data = text.encode("utf-16-be")
    return "".join(chr(int.from_bytes(data[at : at + 2])) for at in range(0, len(data), 2))


@seed(8)
@settings(max_examples=200, deadline=None, database=None, suppress_health_check=[HealthCheck.too_slow])
@given(
    data=st.data(),
    text=texts,
    calls=calls,
    index=st.sampled_from([lambda n: n, lambda n: 0, lambda n: None]),
    call_id=st.sampled_from([lambda n: f"c{n}", lambda n: "same", lambda n: ""]),
    repeats_name=st.booleans(),
    repeats_id=st.booleans(),
    newline=st.sampled_from([b"\n", b"\r\n", b"\r"]),
)
def test_however_a_reply_is_cut_it_assembles_to_the_same_calls(
    data, text, calls, index, call_id, repeats_name, repeats_id, newline
):
    calls = [(name, json.dumps(values, ensure_ascii=False)) for name, values in calls]
    events = [delta(content=piece) for piece in cut(data, in_utf16_units(text))]
    for n, (name, written) in enumerate(calls):
        for position, piece in enumerate(cut(data, in_utf16_units(written))):
            named, identified = repeats_name or not position, repeats_id or not position
            events.append(fragment(name if named else None, piece, index=index(n), id=call_id(n) if identified else ""))
    body = b"".join(map(event, [*events, finish()])).replace(b"\n", newline)

    heard = []
    framing, streamed = Framing(), ChatAssembler(heard.append)
    for chunk in filter(None, cut(data, body)):
        for each in framing.feed(chunk):
            streamed.add(each)
    whole = ChatAssembler(None)
    message = {"content": text, "tool_calls": [call(*each, id=call_id(n)) for n, each in enumerate(calls)]}
    whole.add_whole({"choices": [{"message": message, "finish_reason": "stop"}]})

    reply = streamed.reply()
    assert reply == whole.reply()
    assert [(each.name, each.arguments) for each in reply.tool_calls] == calls
    assert "".join(heard) == reply.content == text


def test_a_call_keeps_an_id_that_came_before_its_arguments_and_repeats_the_last():
    pieces = [("f", "{}", "same"), ("f", "", "same"), (None, "{}", ""), ("f", "", "same"), ("f", "{}", "")]
    streamed = ChatAssembler(None)
    for name, written, call_id in pieces:
        streamed.add(fragment(name, written, index=0, id=call_id))
    streamed.add(finish())
    assert [(each.name, each.id) for each in streamed.reply().tool_calls] == [("f", "same")] * 3
