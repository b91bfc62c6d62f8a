"""Structured output, and content saved to a file."""

import json
from datetime import date

import pytest
from pydantic import BaseModel

from agent_core import StructuredOutputError
from agent_core.testing import ScriptedModel, call
from tests.scenarios.scripts import add, make, sent


class Ticket(BaseModel):
    headline: str
    due: date
    note: str | None = None


DATA = {"headline": "**Leak** #2", "due": "2030-01-02"}
TICKET = Ticket(**DATA)


def test_structured_content_is_one_event_and_an_instance(drive):
    agent = make(["Let me see. ", call("add", a=1, b=1)], DATA, response_model=Ticket, tools=[add], markdown=True)
    streamed = drive.stream(agent)
    assert (streamed.response.content, streamed.response.content_type) == (TICKET, "Ticket")
    assert [(event.content, event.content_type) for event in streamed.of("RunResponseContent")] == [(TICKET, "Ticket")]
    asked = sent(agent).response_format["json_schema"]
    assert (asked["name"], asked["strict"], asked["schema"]["required"]) == ("Ticket", True, list(Ticket.model_fields))
    assert sent(agent).system == ""


def test_json_mode_lists_the_fields_and_finds_the_object_among_prose(drive):
    reply = f"Of {{these}} [1], I pick:\n```json\n{json.dumps(DATA)}\n```\nEnjoy."
    agent = make(reply, response_model=Ticket, use_json_mode=True, system_message="Be brief")
    assert drive(agent).content == TICKET
    assert sent(agent).response_format == {"type": "json_object"}
    assert all(word in sent(agent).system for word in ("Be brief", "JSON", "headline", "due"))


def test_an_unparsed_response_stays_text(drive):
    agent = make("Anything", response_model=Ticket, parse_response=False)
    assert drive(agent).content == "Anything"
    assert sent(agent).response_format["type"] == "json_schema"


def test_an_unfit_reply_uses_the_retries_and_then_fails_with_its_text(drive):
    agent = make("No idea", {"headline": "Leak"}, response_model=Ticket, retries=1, delay_between_retries=0)
    with pytest.raises(StructuredOutputError, match="due") as raised:
        drive(agent)
    assert (raised.value.content, len(agent.model.requests)) == ('{"headline":"Leak"}', 2)


def test_a_parser_model_only_parses_in_every_run(drive):
    parser = ScriptedModel(DATA, id="parser")
    agent = make("A leak", response_model=Ticket, parser_model=parser, parser_model_prompt="EXTRACT")
    assert drive(agent).content == TICKET
    assert [event.content for event in drive.stream(agent).of("RunResponseContent")] == [TICKET]
    assert (len(agent.model.requests), sent(agent).response_format, "headline" in sent(agent).system) == (2, None, True)
    assert (sent(parser).texts, sent(parser).response_format["type"]) == (["EXTRACT", "A leak"], "json_schema")


def test_content_is_saved_under_the_runs_names(drive, tmp_path):
    pattern = str(tmp_path / "out" / "{name}" / "{user_id}-{session_id}-{run_id}.json")
    response = drive(make(DATA, response_model=Ticket, save_response_to_file=pattern), user_id="José")
    saved = tmp_path / "out" / "Ada" / f"José-s-{response.run_id}.json"
    assert Ticket.model_validate_json(saved.read_text()) == TICKET
