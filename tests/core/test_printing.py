"""What `print_response` draws."""

import asyncio
import io

import pytest
from pydantic import BaseModel
from rich.console import Console

from agent_core import ModelProviderError, tool
from agent_core.testing import call
from tests.scenarios.scripts import add, breaks_after, in_order, make, outage, sent, transfer
from tests.support.waiting import wait_until

STEP = {"title": "TITLE", "action": "ACTION", "result": "RESULT", "reasoning": "WHY", "confidence": 0.75}


def printed(agent, message="Hi", **options):
    console = Console(file=io.StringIO(), width=100)
    agent.print_response(message, console=console, **options)
    return console.file.getvalue()


@pytest.mark.parametrize("stream", [False, True])
def test_message_reasoning_calls_and_answer_are_printed_in_order(stream):
    def agent():
        member = make(call("add", a=1, b=2), "Three", name="Bo", tools=[add])
        return make({"reasoning_steps": [STEP]}, transfer("bo"), "ANSWER", team=[member], **options)

    options, console = {"reasoning": True, "show_tool_calls": True}, Console(file=io.StringIO(), width=100)
    out = printed(agent(), "QUESTION", stream=stream)
    assert in_order(out, "QUESTION", "TITLE", "ACTION", "RESULT", "transfer_task_to_bo(", "Bo: add(a=1, b=2)", "ANSWER")
    assert ("WHY" in out, out.count("ANSWER")) == (False, 1)
    asyncio.run(agent().aprint_response("QUESTION", stream=stream, console=console))
    assert console.file.getvalue() == out


def test_the_message_and_the_reasoning_can_be_hidden_or_shown_in_full():
    agent = make({"reasoning_steps": [STEP]}, "ANSWER", reasoning=True)
    assert in_order(printed(agent, show_full_reasoning=True), "WHY", "0.75")
    out = printed(agent, "QUESTION", show_message=False, show_reasoning=False)
    assert ("QUESTION" in out, "TITLE" in out, "ANSWER" in out) == (False, False, True)


def test_markdown_is_asked_for_and_rendered_for_one_run():
    agent = make("**Bold**")
    assert "**" not in printed(agent, markdown=True)
    assert "markdown" in sent(agent).system
    assert "**Bold**" in printed(agent)
    assert sent(agent).system == ""


def test_an_argument_turns_the_agents_setting_off():
    settings = ("markdown", "show_tool_calls", "stream_intermediate_steps")
    options = {"tools": [add], "retries": 1, "delay_between_retries": 0, **dict.fromkeys(settings, True)}
    agent = make(outage(), call("add", a=1, b=2), "**Three**", **options)
    out = printed(agent, **dict.fromkeys(settings, False))
    assert (sent(agent).system, "**Three**" in out) == ("", True)
    assert ("add(" in out, "Trying again" in out, "token limit" in out) == (False, False, False)


@pytest.mark.parametrize("markdown", [False, True])
def test_markup_and_escape_sequences_stay_text(markdown):
    text = "[red]loud[/nothing] \x1b]0;title\x07 \x9b2J \u202e&#x202e; <b>tag</b>"
    script = {"reasoning_steps": [{"title": text}]}, call("add", a=text), text
    out = printed(make(*script, tools=[add], reasoning=True, show_tool_calls=True), text, markdown=markdown)
    assert (out.count("[red]loud[/nothing]"), out.count("<b>tag</b>")) == (4, 4)
    assert not set(out) & set("\x1b\x07\x9b\u202e")


def test_replies_do_not_run_into_each_other():
    assert "Adding.Three" not in printed(make(["Adding.", call("add", a=1, b=2)], "Three", tools=[add]))


def test_structured_content_is_printed_as_json():
    class Bill(BaseModel):
        payee: str

    assert '"payee": "José"' in printed(make({"payee": "José"}, response_model=Bill))


def test_a_pause_says_what_it_awaits():
    tools = [tool(name="sum", user_input_fields=["b"])(add), tool(requires_confirmation=True)(add)]
    out = printed(make([call("sum", a=1), call("add", a=1, b=2)], tools=tools))
    assert in_order(out, "sum(a=1) awaits b", "add(a=1, b=2) awaits approval")


def test_text_that_was_taken_back_is_not_printed():
    agent = make(breaks_after("WRONG"), "RIGHT", retries=1, delay_between_retries=0)
    out = printed(agent, stream=True, stream_intermediate_steps=True)
    assert ("WRONG" in out, in_order(out, "Trying again", "RIGHT")) == (False, True)


def test_a_failure_is_raised_after_what_was_said():
    console = Console(file=io.StringIO())
    with pytest.raises(ModelProviderError):
        make(["SO FAR", call("add", a=1, b=2)], outage(), tools=[add]).print_response("Hi", console=console)
    assert "SO FAR" in console.file.getvalue()


def test_a_terminal_shows_the_end_of_a_long_answer_while_it_grows(monkeypatch):
    async def long_answer(request):
        request.on_text("".join(f"line {number}\n" for number in range(50)))
        await asyncio.to_thread(wait_until, lambda: "line 49" in screen.getvalue())
        drawn.append(screen.getvalue())
        return ""

    drawn = []
    monkeypatch.setenv("TERM", "xterm")
    screen = io.StringIO()
    console = Console(file=screen, force_terminal=True, width=40, height=10)
    make(long_answer).print_response("Hi", stream=True, console=console)
    assert "line 0" not in drawn[0]
