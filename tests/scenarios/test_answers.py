"""What the caller is told of an answer: its text, piece by piece, and whether it is whole."""

import threading

from pydantic import BaseModel

from agent_core import Reply, StructuredOutputError, tool
from agent_core.testing import ScriptedModel, call
from tests.scenarios.scripts import add, make, sent, transfer
from tests.support.drivers import CONTENT, PATIENCE


class Verdict(BaseModel):
    approve: bool


def test_the_texts_of_two_replies_are_set_apart_unless_they_bring_their_own_space(drive):
    adding = call("add", a=1, b=2)
    member = make("Three.", name="m", respond_directly=True)
    script = ["One. ", adding], ["Two.", adding], adding, ["More.", transfer("m")]
    streamed = drive.stream(make(*script, tools=[add], team=[member]))
    assert streamed.text == streamed.response.content == "One. Two.\n\nMore.\n\nThree.\n"
    assert streamed.of("RunContentReset") == []
    assert (streamed.response.finish_reason, streamed.response.tools[0].metrics.time >= 0) == ("stop", True)


def test_an_answer_that_was_cut_says_so_to_the_caller_and_to_a_leader(drive):
    members = [make(Reply("Half", cut=True), name=name, respond_directly=name == "direct") for name in ("m", "direct")]
    leader = make(transfer("m"), Reply("Part", cut=True), transfer("direct"), team=members)
    streamed = drive.stream(leader)
    assert "incomplete" in sent(leader).results[0]
    assert streamed.response.finish_reason == streamed.events[-1].finish_reason == "length"
    direct = drive(leader)
    assert (direct.content, direct.finish_reason) == ("Half\n", "length")


def test_a_parser_gets_neither_the_thinking_nor_an_answer_that_was_cut(drive):
    parser = ScriptedModel({"approve": False}, id="parser")
    agent = make("Yes.</think>No.", Reply("Yes, but", cut=True), response_model=Verdict, parser_model=parser)
    assert (drive(agent).content, sent(parser).texts[-1]) == (Verdict(approve=False), "No.")
    assert isinstance(drive.stream(agent).error, StructuredOutputError)
    assert len(parser.requests) == 1


def test_a_generator_whose_result_is_shown_streams(drive):
    first_was_read = threading.Event()

    @tool(show_result=True)
    def report():
        yield "first "
        yield "second " if first_was_read.wait(PATIENCE) else "late "

    def read(event):
        if event.event == CONTENT and "first" in event.content:
            first_was_read.set()

    streamed = drive.stream(make(["Here:", call("report")], "Done.", tools=[report]), on_event=read)
    assert streamed.text == streamed.response.content == "Here:\n\nfirst second Done."
    assert streamed.of("RunContentReset") == []


def test_pieces_are_taken_back_if_the_generator_fails_and_never_bypass_a_hook(drive):
    def spell(word: str):
        yield from word
        assert word != "broken"

    def redact(fc):
        fc.result = "***"

    tools = [tool(spell, show_result=True), tool(spell, name="hooked", show_result=True, post_hook=redact)]
    both = [call("spell", word="ab"), call("spell", word="cd")]
    streamed = drive.stream(make(call("spell", word="broken"), call("hooked", word="xyz"), both, "!", tools=tools))
    assert streamed.text == streamed.response.content == "***abcd!"
    assert not any("x" in event.content for event in streamed.of(CONTENT))
