"""However Redis loses, doubles or delays messages, a reader ends with exactly the run's text."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from agent_core import RunEvent, RunResponseEvent
from agent_workers.ledger.codec import dump_events
from agent_workers.ledger.rows import Entry
from agent_workers.transport.streams.cursor import Cursor
from agent_workers.transport.streams.wire import Live


def content(text):
    return RunResponseEvent(event=RunEvent.run_response_content, content=text, content_type="str")


def entry(number, *events, effect=None, attempt=1):
    return Entry(number, effect, attempt, dump_events(list(events)), {"run_id": "r"})


def tokens(pieces, after, effect, attempt):
    return [Live(after, effect, attempt, len("".join(pieces[:i])), content(piece)) for i, piece in enumerate(pieces)]


@st.composite
def runs(draw):
    """The entries of a run, and its stream: tokens of attempts that were lost or stood, in any order."""
    pieces = st.lists(st.text("abc", min_size=1, max_size=3), min_size=1, max_size=3)
    entries, stream, text = [entry(1, RunResponseEvent(event=RunEvent.run_started))], [], ""
    stream.append(entries[0])
    for effect in range(2, draw(st.integers(3, 5))):
        attempts = draw(st.lists(pieces, min_size=1, max_size=3))
        for attempt, said in enumerate(attempts, 1):
            stream += tokens(said, len(entries), effect, attempt)
        stood = draw(st.booleans())
        text += "".join(attempts[-1]) if stood else ""
        event = content("".join(attempts[-1])) if stood else RunResponseEvent(event=RunEvent.run_retrying)
        entries.append(entry(len(entries) + 1, event, effect=effect, attempt=len(attempts)))
        stream.append(entries[-1])
    entries.append(entry(len(entries) + 1, RunResponseEvent(event=RunEvent.run_completed)))

    delivered = []
    for place, item in enumerate(stream):
        delivered += [(place + delay, item) for delay in draw(st.lists(st.sampled_from([0, 0, 0, 2, 7]), max_size=2))]
    return entries, [item for _, item in sorted(delivered, key=lambda pair: pair[0])], text


def read(entries, stream, after=None):
    cursor, events = Cursor(after), []
    for place, item in enumerate([*stream, entries[-1]]):
        for missed in entries[cursor.entry : item.after if isinstance(item, Live) else item.number]:
            events += cursor.take_entry(missed)
        events += cursor.take_live(item, f"{place + 1}-0".encode()) if isinstance(item, Live) else []
    return events


def shown(events):
    text = ""
    for event in events:
        if event.event in (RunEvent.run_content_reset, RunEvent.run_response_content):
            text = event.content if event.event is RunEvent.run_content_reset else text + event.content
    return text


def without_text(events):
    return [event.id for event in events if event.content is None]


@settings(derandomize=True, max_examples=60, deadline=None, database=None)
@given(runs())
def test_a_reader_that_stops_anywhere_and_goes_on_gets_the_text_once(run):
    entries, stream, text = run
    events = read(entries, stream)
    assert shown(events) == text
    assert len({event.id for event in events}) == len(events)
    for stop, event in enumerate(events, 1):
        for left in (stream, []):  # the stream may have expired meanwhile
            again = events[:stop] + read(entries, left, event.id)
            assert shown(again) == text
            assert without_text(again) == without_text(events)


@pytest.mark.parametrize("after", ["7", "a.b", "1.t1", "1.0 ", "-1.0", "9" * 50 + ".0"])
def test_what_is_no_event_id_is_refused(after):
    with pytest.raises(ValueError, match="is not the id of an event"):
        Cursor(after)


@pytest.mark.parametrize("began", [0, 2], ids=["a worker of 0.1.0", "today's"])
@pytest.mark.parametrize("leaves", [False, True])
def test_text_of_a_claim_that_was_lost_and_made_again_under_the_same_numbers_is_taken_back(began, leaves):
    entries = [entry(1), entry(2, content("New answer"), effect=2)]
    lost, redone = Live(1, 2, 1, 0, content("Old"), began / 2), Live(1, 2, 1, 0, content("New an"), began)
    cursor = Cursor()
    events = cursor.take_entry(entries[0]) + cursor.take_live(lost, b"1-0")
    if leaves:
        cursor = Cursor(events[-1].id)
        cursor.restore_draft([lost])
        cursor.take_entry(entries[0])
    events += cursor.take_live(redone, b"2-0")
    assert shown(events) == "New an" or not began
    assert shown(events + cursor.take_entry(entries[1])) == "New answer"
