"""Requests that outgrow the model's window. `tests/core/test_long_runs.py` has the same at full size."""

from itertools import pairwise

import pytest

from agent_core import (
    BudgetExceeded,
    Compaction,
    ContextLengthError,
    Function,
    Message,
    Price,
    QuotaError,
    RunEvent,
    tool,
)
from agent_core.testing import ScriptedModel, call
from tests.scenarios.scripts import Sent, make, outage, sent, steps, transfer
from tests.support.windowed import (
    SUMMARY,
    Windowed,
    as_sent,
    follows_the_notes,
    page,
    page_text,
    read_result,
    reads_pages,
)

CUT = RunEvent.run_compacted


def reader(count, size, *, window=4000, known=True, first=False, price=None, **options):
    answer = reads_pages(count, size, then_the_first=first)
    model = Windowed(window=window, context_window=window if known else None, answer=answer, price=price)
    return make(model=model, **{"tools": [page], "instructions": "Be brief.", **options})


def test_a_run_that_fits_sends_what_it_would_without_compaction(drive):
    on, off = reader(2, 7630), reader(2, 7630, compaction=False)
    assert drive.stream(on).of(CUT) == []
    drive(off, session_id="other")
    assert on.model.tokens(sent(on)) > 0.99 * 4000
    assert list(map(as_sent, on.model.requests)) == list(map(as_sent, off.model.requests))
    assert list(sent(on).tools) == ["page"]


@pytest.mark.parametrize("where", ["message", "result"])
def test_a_listed_window_cuts_nothing_that_the_provider_takes(drive, where):
    text = "Длинное повествование. " * 1100  # 47 KB, which would usually be 12,000 tokens
    model = Windowed(id="gpt-4", window=8192, answer=lambda request: "Done" if request.messages[1:] else call("fetch"))
    agent = make(model=model, tools=[Function("fetch", entrypoint=lambda: text if where == "result" else "")])
    assert drive.stream(agent, text if where == "message" else "Go").of(CUT) == []
    assert (text in sent(agent).texts, model.refusals) == (True, 0)


def test_a_listed_window_is_kept_to_unless_the_provider_shows_it_to_be_wrong(drive):
    listed, alias = (reader(4, 10_000, window=window, known=False) for window in (8192, 100_000))
    listed.model.id = alias.model.id = "gpt-4"
    assert (len(drive.stream(listed).of(CUT)), listed.model.refusals) == (1, 0)
    assert drive.stream(alias, "word " * 20_000, session_id="other").of(CUT) == []


def test_old_results_are_cleared_and_can_be_read_back(drive):
    agent = reader(13, 2000, first=True)
    run = drive.stream(agent, "Read them all")

    assert run.response.content == page_text(1, 2000)
    assert (agent.model.refusals, agent.model.summaries) == (0, [])
    last = sent(agent)
    assert (last.texts[:2], list(last.tools)) == (sent(agent, 0).texts, ["page", "read_result"])
    assert last.results[0] == '[Cleared to save room. To see it again: read_result(tool_call_id="page-1")]'
    assert last.results[-2] == page_text(13, 2000)
    breaks = sum(not as_sent(b).startswith(as_sent(a)) for a, b in pairwise(agent.model.requests))
    assert breaks == len(run.of(CUT)) > 1
    first = run.of(CUT)[0]
    assert first.tokens_after < 2200 < 3900 < first.tokens_before
    assert first.content.startswith("Cleared 5 tool results: about")


def test_the_response_and_the_session_stay_whole(drive):
    agent = reader(4, 5000)
    pages = [page_text(number, 5000) for number in range(1, 5)]
    response = drive(agent)
    [stored] = drive.session(agent).memory["runs"]
    assert [message.text for message in response.messages if message.role == "tool"] == pages
    assert [message["content"] for message in stored["messages"] if message["role"] == "tool"] == pages
    assert [each.result for each in response.tools] == pages


def test_after_a_refusal_the_run_remembers_what_was_too_much(drive):
    agent = reader(12, 2000, known=False, first=True)
    run = drive.stream(agent)
    assert (run.response.content, len(run.of(CUT)), agent.model.refusals) == (page_text(1, 2000), 2, 1)


def test_without_compaction_a_refusal_ends_the_run(drive):
    with pytest.raises(ContextLengthError, match=r"^That is too long\.$"):
        drive(make(model=reader(1, 20_000).model, tools=[page], compaction=False))


def test_small_turns_are_summarised_and_the_summaries_are_paid_for(drive):
    agent = reader(20, 40, window=800, first=True, price=Price(1, 0))
    run = drive.stream(agent, "Read them all")

    model = agent.model
    assert (run.response.content, run.text, model.refusals) == (page_text(1, 40), page_text(1, 40), 0)
    assert sent(agent).texts[:2] == sent(agent, 0).texts
    assert sent(agent).text.count(SUMMARY) == 1
    first, second, *_ = map(Sent, model.summaries)
    assert "Read them all" in first.text and "Page 1 begins" in first.text
    assert SUMMARY in second.text and "Page 1 begins" not in second.text
    tokens = sum(map(model.tokens, model.requests + model.summaries))
    assert (sum(run.response.metrics["input_tokens"]), run.response.cost) == (tokens, pytest.approx(tokens / 1e6))
    assert SUMMARY not in str(run.response.messages)


def test_the_model_can_list_the_calls_that_a_summary_replaced(drive):
    pages = reads_pages(20, 40, then_the_first=True)
    agent = reader(0, 0, window=800)
    agent.model.answer = lambda request: read_result("?") if (said := pages(request)) == read_result("page-1") else said
    assert 'page-2: page({"number": 2, "size": 40})' in drive(agent).content


@pytest.mark.parametrize("known", [True, False])
def test_a_result_larger_than_the_window_is_read_in_parts(drive, known):
    text, parts = "Å 雪 😀 and so on. " * 1000, []
    read_on = follows_the_notes(parts)
    agent = reader(0, 0, known=known, tools=[Function("fetch", entrypoint=lambda: text)])
    agent.model.answer = lambda request: read_on(request) if request.messages[-1].role == "tool" else call("fetch")
    response = drive(agent)
    assert ("".join(parts), response.tools[0].result) == (text, text)
    assert agent.model.refusals == (0 if known else 1)


def test_the_results_of_one_reply_share_the_room(drive):
    calls = [call("page", number=number, size=size) for number, size in enumerate([9000, 100, 9000, 9000])]
    agent = reader(0, 0)
    agent.model.answer = lambda request: "Done" if request.messages[-1].role == "tool" else calls
    drive(agent)
    assert [result.startswith("Page") and "For more" in result for result in sent(agent).results] == [1, 0, 1, 1]
    assert sent(agent).results[1] == page_text(1, 100)


def test_a_wrong_offset_is_an_error_for_the_model(drive):
    script = [call("page", number=1, size=9000), lambda request: read_result(request.messages[-1].tool_call_id, -1)]
    agent = make(model=ScriptedModel(*script, "Done", context_window=1000), tools=[page])
    assert "from 0 to 9000" in drive(agent).tools[1].result


@pytest.mark.parametrize("known", [True, False])
def test_long_history_is_summarised_a_part_at_a_time(drive, known):
    history = [
        Message(role=role, content=page_text(number, 400), from_history=True)
        for number in range(20)
        for role in ("user", "assistant")
    ]
    agent = reader(0, 0, window=1500, known=known, tools=None)
    assert drive(agent, "And now?", messages=history).content == "Done"
    everything = "".join(map(as_sent, [*agent.model.summaries, sent(agent)]))
    assert all(message.text in everything for message in history)
    assert (sent(agent).texts[-1], sent(agent).tools) == ("And now?", {})
    assert len(agent.model.summaries) > 1
    assert agent.model.refusals <= (0 if known else 3)


def test_the_results_in_a_sessions_history_are_cleared_and_can_be_read_back(drive):
    agent = reader(5, 2000, add_history_to_messages=True)
    drive(agent)
    big = "Now this: " + "word " * 1500
    agent.model.answer = lambda request: (
        request.messages[-1].text if request.messages[-1].role == "tool" else read_result("page-1")
    )
    assert drive(agent, big).content.startswith(page_text(1, 2000)[:1000])
    assert big in sent(agent).texts
    assert "Cleared" in sent(agent).results[0]


def test_the_options_cut_earlier_keep_more_and_pick_the_summarising_model(drive):
    cheap = ScriptedModel(outage(), "Cheaply put.", id="cheap", max_retries=1)
    options = Compaction(at_tokens=700, keep_last=5, model=cheap)
    agent = reader(16, 40, window=100_000, known=False, compaction=options)
    response = drive(agent)
    after = next(Sent(each) for each in agent.model.requests if "Cheaply put." in Sent(each).text)
    assert (len(after.results), agent.model.summaries) == (5, [])
    assert max(map(agent.model.tokens, agent.model.requests)) <= 700
    assert "cheap" in response.metrics["model"]


def test_a_summarising_model_with_a_smaller_window_gets_less_at_a_time(drive):
    small = Windowed(id="small", window=500)
    agent = reader(26, 40, window=1400, compaction=Compaction(model=small))
    assert drive(agent).content == "Done"
    assert 0 < small.refusals <= 2
    assert agent.model.refusals == 0


def test_a_summary_that_fails_ends_the_run_and_an_empty_one_gives_way_to_an_excerpt(drive):
    broke = Compaction(model=ScriptedModel(QuotaError("No credit.", 402)))
    with pytest.raises(QuotaError):
        drive(reader(20, 40, window=800, compaction=broke, fallback_models=[ScriptedModel("Wrong")]))
    agent = reader(16, 40, window=800, compaction=Compaction(model=ScriptedModel("")))
    assert drive(agent, session_id="other").content == "Done"
    assert "call page-1: page(" in sent(agent).text


def test_summaries_count_against_a_budget(drive):
    dear = ScriptedModel("Short.", id="dear", price=Price(1e6, 0))
    agent = reader(20, 40, window=800, price=Price(0, 0), compaction=Compaction(model=dear), cost_budget=1)
    with pytest.raises(BudgetExceeded):
        drive(agent)


@pytest.mark.parametrize(("words", "known", "refusals"), [(9000, True, 0), (4000, True, 1), (9000, False, 1)])
def test_a_request_that_cannot_fit_fails_at_once_and_says_why(drive, words, known, refusals):
    agent = reader(1, 100, known=known, retries=3)
    with pytest.raises(ContextLengthError, match=r"can't be made to fit.*the user's request, which are never cut"):
        drive(agent, "word " * words)
    assert (agent.model.refusals, agent.model.requests, agent.model.summaries) == (refusals, [], [])


def test_a_reply_that_cannot_fit_is_named_as_the_cause(drive):
    agent = reader(0, 0, tools=[Function("write", entrypoint=lambda text: "Written")])
    agent.model.answer = call("write", text="word " * 4000)
    with pytest.raises(ContextLengthError, match=r"The latest turn, .* takes most of the rest"):
        drive(agent)


def test_a_cut_survives_a_pause(drive):
    agent = reader(9, 2000, tools=[page, tool(name="buy", requires_confirmation=True)(lambda: "Bought")])
    pages = agent.model.answer

    def answer(request):
        if request.messages[-1].text == "Bought":
            return read_result("page-1")
        return call("buy") if (said := pages(request)) == "Done" else said

    agent.model.answer = answer
    paused = drive(agent)
    before = as_sent(sent(agent))
    paused.tools_requiring_confirmation[0].confirmed = True
    resumed = drive.resume_stream(agent, paused)
    assert (resumed.response.content, resumed.of(CUT)) == (page_text(1, 2000), [])
    assert as_sent(sent(agent)).startswith(before)


def test_a_member_and_a_reasoner_are_cut_too(drive):
    member = reader(4, 5000, name="bo")
    thinker, pages = Windowed(window=4000, context_window=4000), reads_pages(4, 5000)
    thinker.answer = lambda request: str(steps("Read")).replace("'", '"') if (s := pages(request)) == "Done" else s
    run = drive.stream(make(transfer("bo"), "Done", team=[member], reasoning_model=thinker, tools=[page]))
    assert [event.agent_name for event in run.of(CUT)] == ["bo"]
    assert "Read holds" in run.response.reasoning_content


def test_a_tool_of_the_users_keeps_the_name_read_result(drive):
    agent = reader(4, 5000, tools=[page, Function("read_result", entrypoint=lambda: "Mine")])
    drive(agent)
    assert list(sent(agent).tools) == ["page", "read_result", "read_cleared_result"]
    assert "read_cleared_result(" in sent(agent).results[0]
