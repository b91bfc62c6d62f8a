"""The names that programs written for Agno use, under every driver."""

import io
import sqlite3
from contextlib import closing

import pytest
from pydantic import BaseModel
from rich.console import Console

from agent_core import Memory, Reply, RunEvent, SqliteMemoryDb, SqliteStorage, Usage
from agent_core.testing import call
from tests.scenarios.scripts import add, buy, in_order, make, outage, sent, shopper, steps


class Bill(BaseModel):
    payee: str


def costs(input_tokens, output_tokens):
    return Reply(content="ok", usage=Usage(input_tokens=input_tokens, output_tokens=output_tokens))


def test_num_history_responses_wins_over_num_history_runs(drive):
    agent = make(add_history_to_messages=True, num_history_runs=5, num_history_responses=1)
    for text in ("a", "b", "c"):
        drive(agent, text)
    assert sent(agent).texts == ["b", "ok", "c"]


def test_structured_outputs_sends_the_schema_in_spite_of_json_mode(drive):
    agent = make({"payee": "Ann"}, response_model=Bill, use_json_mode=True, structured_outputs=True)
    drive(agent)
    assert (sent(agent).response_format["type"], sent(agent).system) == ("json_schema", "")


def test_a_run_asks_for_markdown_for_itself_alone(drive):
    agent = make()
    drive(agent, markdown=True)
    drive(agent)
    assert ("markdown" in sent(agent, 0).system, sent(agent).system) == (True, "")


def test_a_runs_session_state_reaches_tools_replaces_stored_keys_and_is_stored(drive):
    agent, given = make(shopper, tools=[buy], session_state={"cart": [], "shop": "Porto"}), {"cart": ["jam"], "vip": 1}
    drive(agent, "tea")
    assert drive(agent, "bun", session_state=given | {"current_session_id": "other"}).content == "jam, bun"
    stored = {"cart": ["jam", "bun"], "shop": "Porto", "vip": 1, "current_session_id": "s"}
    assert (drive.session(agent).state, given["cart"]) == (stored, ["jam"])
    assert drive(agent, "egg", session_id="next").content == "egg"


def test_metrics_have_agnos_names_and_add_up_for_each_session(drive):
    agent = drive.stand_in(make(lambda request: costs(int(request.messages[-1].text), 2)))
    assert agent.session_metrics is None
    agent.run("10", session_id="s")
    agent.run("500", session_id="other")
    reply = agent.run("20", session_id="s").messages[-1]
    assert (reply.metrics.input_tokens, reply.metrics.completion_tokens, reply.metrics["total_tokens"]) == (20, 2, 22)
    totals = agent.session_metrics
    assert (totals.input_tokens, totals.prompt_tokens, totals.output_tokens, totals.total_tokens) == (30, 30, 4, 34)
    agent.new_session()
    assert agent.session_metrics is None


def test_events_have_the_text_of_the_reasoning(drive):
    streamed = drive.stream(make(steps("One", "Two"), "ok", reasoning=True))
    texts = [event.reasoning_content for event in streamed.of(RunEvent.reasoning_step)]
    assert texts == ["## One\nResult: One holds", "## Two\nResult: Two holds"]
    assert streamed.of(RunEvent.run_completed)[0].reasoning_content == "\n\n".join(texts)


def test_printing_keeps_the_agents_settings_and_says_that_the_answer_was_cut(drive):
    settings = {"markdown": True, "show_tool_calls": True, "stream_intermediate_steps": True}
    script = outage(), call("add", a=1, b=2), Reply(content="**Three**", cut=True)
    agent = make(*script, tools=[add], retries=1, delay_between_retries=0, **settings)
    drive.stand_in(agent).print_response("Hi", console=Console(file=(out := io.StringIO())))
    assert in_order(out.getvalue(), "Trying again", "add(a=1, b=2)", " Three ", "token limit")


def test_a_store_of_agnos_is_refused_before_the_run_asks_a_model_or_writes_to_its_file(drive, tmp_path):
    with closing(sqlite3.connect(file := tmp_path / "agno.db")) as database:
        database.execute("CREATE TABLE sessions (session_id VARCHAR PRIMARY KEY, memory JSON)")
    before, memory = file.read_bytes(), Memory(db=SqliteMemoryDb(db_file=file))
    agent = make(storage=SqliteStorage("sessions", db_file=file), memory=memory, enable_user_memories=True)
    with pytest.raises(drive.raised(ValueError), match="'sessions' exists with another layout"):
        drive(agent, session_id=None)
    assert (agent.model.requests, file.read_bytes() == before, list(tmp_path.iterdir())) == ([], True, [file])
