"""Compaction at full size, and on generated runs."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from agent_core import Agent, Compaction, Message
from agent_core.testing import call
from tests.support.windowed import Windowed, cached_share, follows_the_notes, page, page_text, reads_pages


def windowed(window, known, answer, **options):
    return Windowed(window=window, context_window=window if known else None, answer=answer, **options)


@pytest.mark.parametrize(("known", "characters_in_a_token"), [(True, 4), (True, 2.5), (False, 5)])
def test_300_results_of_20_kb_finish_in_128_000_tokens(known, characters_in_a_token):
    answer = reads_pages(300, 20_000, then_the_first=True)
    model = windowed(128_000, known, answer, characters_in_a_token=characters_in_a_token)

    response = Agent(model=model, tools=[page]).run("Read them all")

    assert response.content == page_text(1, 20_000)
    assert (model.refusals, model.summaries) == (0 if known else 1, [])
    assert cached_share(model.requests) >= 0.85


@pytest.mark.parametrize("known", [True, False])
def test_400_small_turns_finish_in_8_000_tokens(known):
    model = windowed(8000, known, reads_pages(400, 60, then_the_first=True))
    assert Agent(model=model, tools=[page]).run("Read them all").content == page_text(1, 60)
    assert model.refusals == (0 if known else 1)
    assert 1 < len(model.summaries) < 10


@pytest.mark.parametrize("known", [True, False])
def test_a_result_of_600_kb_is_read_to_its_end_in_30_000_tokens(known):
    read_on = follows_the_notes(parts := [])
    fetch = call("page", number=1, size=600_000)
    model = windowed(30_000, known, lambda request: read_on(request) if request.messages[1:] else fetch)
    Agent(model=model, tools=[page]).run("Read it")
    assert "".join(parts) == page_text(1, 600_000)
    assert model.refusals <= (0 if known else 3)


@settings(max_examples=60, deadline=None, derandomize=True)
@given(
    replies=st.lists(st.lists(st.sampled_from([20, 300, 3000, 30_000]), min_size=1, max_size=4), max_size=25),
    history=st.lists(st.sampled_from([20, 2000, 20_000]), max_size=8),
    system=st.sampled_from([20, 2000]),
    known=st.booleans(),
    density=st.sampled_from([2, 4, 6]),
    options=st.builds(Compaction, at_tokens=st.sampled_from([None, 1, 1500]), keep_last=st.sampled_from([None, 1, 9])),
)
def test_any_run_whose_request_fits_finishes_with_its_request_and_latest_calls_in_view(
    replies, history, system, known, density, options
):
    def answer(request):
        turn = len(model.requests) - 1
        assert request.messages[0].text == instructions
        assert "The task" in [message.text for message in request.messages]
        if turn:
            assert len([each for each in request.messages if each.tool_calls][-1].tool_calls) == len(replies[turn - 1])
        return [call("page", number=turn, size=size) for size in replies[turn]] if turn < len(replies) else "Done"

    model, instructions = windowed(3000, known, answer, characters_in_a_token=density), page_text(0, system)
    roles = ("user", "assistant")
    earlier = [Message(role=role, content=page_text(0, size), from_history=True) for size in history for role in roles]

    response = Agent(model=model, tools=[page], system_message=instructions, compaction=options).run(
        "The task", messages=earlier
    )

    assert [len(each.result) for each in response.tools] == [size for reply in replies for size in reply]


@pytest.mark.parametrize(
    ("options", "error"), [({"at_tokens": 0}, ValueError), ({"keep_last": 0}, ValueError), ({"model": "o3"}, TypeError)]
)
def test_a_wrong_option_is_refused_at_once(options, error):
    with pytest.raises(error, match=f"Compaction's {next(iter(options))} must be"):
        Compaction(**options)
