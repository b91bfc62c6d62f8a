"""However Redis loses, doubles or delays messages, a reader ends with exactly the run's text and reasoning."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from agent_core import RunEvent, RunResponseEvent
from agent_workers.ledger.codec import dump_events
from agent_workers.ledger.rows import Entry
from agent_workers.transport.streams.cursor import Cursor, without_reasoning
from agent_workers.transport.streams.wire import Live
from tests.support.drivers import reasoning_in


def content(text):
    return RunResponseEvent(event=RunEvent.run_response_content, content=text, content_type="str")


def reasoning(text):
    return RunResponseEvent(event=RunEvent.reasoning_content, content=text, content_type="str")


def entry(number, *events, effect=None, attempt=1):
    return Entry(number, effect, attempt, dump_events(list(events)), {"run_id": "r"})


def tokens(kind, pieces, after, effect, attempt):
    return [Live(after, effect, attempt, len("".join(pieces[:i])), kind(piece)) for i, piece in enumerate(pieces)]


@st.composite
def runs(draw):
    """The entries of a run, and its stream: tokens of attempts that were lost or stood, in any order."""
    piece = st.text("abc", min_size=1, max_size=3)
    replies = st.tuples(st.lists(piece, max_size=3), st.lists(piece, max_size=3))
    entries, stream, stood = [entry(1, RunResponseEvent(event=RunEvent.run_started))], [], []
    stream.append(entries[0])
    for effect in range(2, draw(st.integers(3, 5))):
        attempts = draw(st.lists(replies, min_size=1, max_size=3))
        for attempt, (thought, said) in enumerate(attempts, 1):
            stream += tokens(reasoning, thought, len(entries), effect, attempt)
            stream += tokens(content, said, len(entries), effect, attempt)
        events = [kind("".join(pieces)) for kind, pieces in [(reasoning, thought), (content, said)] if pieces]
        # The reply stands, fails, or loses its text to a correction.
        events = draw(st.sampled_from([events, [RunResponseEvent(event=RunEvent.run_retrying)], events[:1]]))
        stood += events
        entries.append(entry(len(entries) + 1, *events, effect=effect, attempt=len(attempts)))
        stream.append(entries[-1])
    entries.append(entry(len(entries) + 1, RunResponseEvent(event=RunEvent.run_completed)))

    delivered = []
    for place, item in enumerate(stream):
        delivered += [(place + delay, item) for delay in draw(st.lists(st.sampled_from([0, 0, 0, 2, 7]), max_size=2))]
    return entries, [item for _, item in sorted(delivered, key=lambda pair: pair[0])], stood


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


@settings(derandomize=True, max_examples=100, deadline=None, database=None)
@given(runs())
def test_a_reader_that_stops_anywhere_and_goes_on_gets_the_text_once(run):
    entries, stream, stood = run
    events, text, thought = read(entries, stream), shown(stood), reasoning_in(stood)
    assert (shown(events), reasoning_in(events)) == (text, thought)
    assert len({event.id for event in events}) == len(events)
    for stop, event in enumerate(events, 1):
        for left in (stream, []):  # the stream may have expired meanwhile
            again = events[:stop] + read(entries, left, event.id)
            assert (shown(again), reasoning_in(again)) == (text, thought)
            assert shown(events[:stop] + read(entries, left, without_reasoning(event.id))) == text
            assert without_text(again) == without_text(events)


def test_reasoning_shifts_no_id_that_the_first_release_gave():
    entries = [entry(1, reasoning("Hm"), content("Yes"), RunResponseEvent(event=RunEvent.tool_call_started))]
    assert [event.id for event in read(entries, [])] == ["1.-1", "1.0", "1.1"]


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
