"""What is particular to Claude. `test_every_model.py` has what all models do."""

import pytest
from pydantic import BaseModel, create_model

from agent_core import Agent, Audio, Claude, Compaction, File, Gemini, Message, ModelProviderError, tool
from tests.models.imitations import Say, messages
from tests.models.kinds import model_on
from tests.models.wire import as_message, ask, plain, stream

USER = Message(role="user", content="Hi")
CALL = ("clock", {})
BUDGET = {"type": "enabled", "budget_tokens": 20_000}


def clock() -> str:
    return "Noon"


def test_it_reads_anthropics_variables_and_sends_only_what_was_set(server, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "openais-key")
    monkeypatch.setenv("ANTHROPIC_BASE_URL", server.url)
    monkeypatch.delenv("ANTHROPIC_API_KEY", raising=False)
    with pytest.raises(ModelProviderError, match=r"Set ANTHROPIC_API_KEY, or pass Claude\(api_key"):
        Claude().check()
    monkeypatch.setenv("ANTHROPIC_API_KEY", "anthropics-key\n")
    ask(Claude(cache_prompt=False))

    [sent] = server.requests
    assert (sent.path, sent.headers["Authorization"]) == ("/v1/messages", "Bearer anthropics-key")
    assert sent.headers["anthropic-version"]
    turns = [{"role": "user", "content": [{"type": "text", "text": "Hi"}]}]
    assert sent.body == {"model": "claude-sonnet-5-6", "max_tokens": 16_000, "messages": turns}


def test_a_gateways_header_stands_in_for_the_key(server):
    ask(model_on(server, Claude, api_key=None, default_headers={"x-api-key": "gateways"}))
    assert (server.requests[0].headers["x-api-key"], server.requests[0].headers["Authorization"]) == ("gateways", None)


def test_its_settings_and_agnos_reach_the_body(server):
    settings = {"temperature": 0, "top_p": 0.5, "top_k": 4, "stop_sequences": ["END"], "max_tokens": 99}
    params = {"metadata": {"user_id": "u1"}, "output_config": {"effort": "max"}}
    ask(model_on(server, Claude, **settings, reasoning_effort="low", cache_system_prompt=False))
    assert server.sent.items() >= (settings | {"output_config": {"effort": "low"}}).items()
    assert "cache_control" not in server.sent
    ask(model_on(server, Claude, request_params=params))
    assert server.sent.items() >= params.items()
    with pytest.raises(TypeError, match=r"Claude takes no mcp_servers\. Give the agent MCPTools"):
        Claude(mcp_servers=[object()])


def test_a_setting_that_the_model_refuses_is_named(server):
    server.says(plain(messages.error(400, "`temperature` is deprecated for this model."), 400))
    with pytest.raises(ModelProviderError, match=r"This comes from Claude's temperature\. Leave it out"):
        ask(model_on(server, Claude, temperature=0.2))


def test_it_marks_its_prompt_for_the_cache_and_each_request_begins_with_the_last(server):
    server.says(Say(calls=[CALL, CALL], thinking="Twice."), Say(calls=[CALL]), Say("Noon."))
    Agent(model=model_on(server, Claude), tools=[clock], instructions="Be brief.").run("Time?")

    first, second, third = (each.body for each in server.requests)
    assert first["cache_control"] == first["system"][-1]["cache_control"] == {"type": "ephemeral"}
    assert third["messages"][:3] == second["messages"]
    assert [block["type"] for block in second["messages"][-1]["content"]] == ["tool_result", "tool_result"]


@pytest.mark.parametrize(("hour", "write_rate"), [(False, 2.5), (True, 4)])
def test_its_cost_has_the_listed_rates_for_reading_and_writing_the_cache(server, hour, write_rate):
    response = Agent(model=model_on(server, Claude, extended_cache_time=hour)).run("Hi")
    assert server.sent["cache_control"].get("ttl") == ("1h" if hour else None)
    assert response.cost == pytest.approx((100 * 2 + 600 * 0.1 + 300 * write_rate + 50 * 10) / 1e6)


def test_every_block_goes_back_in_its_place(server, streamed):
    def interleaved(seen):
        thinking, text, call = messages.blocks_of(Say("One. ", [CALL], thinking="Hm 🌍"), seen)
        search = {"type": "server_tool_use", "id": "srvtoolu_1", "name": "web_search", "input": {"query": "time"}}
        hidden = {"type": "redacted_thinking", "data": "EmwKAhgB+/=="}
        blocks.extend(
            [thinking, hidden, text, search, thinking, {"type": "text", "text": "Two."}, call | {"id": "ours_0"}]
        )
        return messages.render(Say(calls=[CALL]), seen, blocks)

    blocks, model = [], model_on(server, Claude)
    server.says(interleaved, Say("Fine."))
    reply = ask(model, streamed=streamed)
    assert (reply.content, reply.reasoning) == ("One. Two.", "Hm 🌍\n\nHm 🌍")
    ask(model, USER, as_message(reply), Message(role="tool", tool_call_id="ours_0", content="Noon"))
    assert server.sent["messages"][1] == {"role": "assistant", "content": blocks}


def test_thinking_that_was_cut_off_before_its_signature_is_not_sent_back(server):
    unsigned = [{"type": "thinking", "thinking": "Hm", "signature": ""}]
    server.says(lambda seen: messages.render(Say(cut=True), seen, unsigned))
    reply = ask(model_on(server, Claude), streamed=True)
    assert (reply.cut, reply.reasoning, reply.provider_data) == (True, "Hm", None)


def test_thinking_that_a_new_prompt_has_made_void_is_refused_only_once(drive, server):
    server.says(Say("One.", thinking="Old."), *(Say(calls=[CALL], thinking=n) for n in "AB"), Say("Two."))
    agent = Agent(name="Ada", model=model_on(server, Claude), tools=[clock], add_history_to_messages=True)
    agent.instructions = lambda: f"This is request {len(server.requests)}."
    drive(agent)
    assert drive(agent).content == "Two."
    assert len(server.refusals) == 1
    assert [seen.thinking for seen in server.seen] == [[], [], ["A"], ["A", "B"]]


def test_a_refusal_of_thinking_that_we_did_not_send_is_raised(server):
    server.says(plain(messages.error(400, "Invalid `signature` in `thinking` block"), 400))
    with pytest.raises(ModelProviderError, match="Invalid `signature`"):
        ask(model_on(server, Claude))
    assert len(server.requests) == 1


def test_thinking_on_a_budget_waits_for_the_end_of_a_tool_loop_that_another_model_began(server):
    claude = model_on(server, Claude, id="claude-haiku-4-5", thinking=BUDGET)
    server.says(Say(calls=[CALL]), "down", Say(calls=[CALL]), Say("Noon."), "down", Say(calls=[CALL], thinking="Hm."))
    agent = Agent(model=model_on(server, Gemini), fallback_models=[claude], tools=[clock], add_history_to_messages=True)
    agent.run("Time?")
    agent.tool_call_limit = 1
    agent.run("And now?")
    to_claude = [each.body.get("thinking") for each in server.requests if "max_tokens" in each.body]
    assert (to_claude, server.refusals) == ([None, None, BUDGET, BUDGET], [])


def test_a_cut_keeps_the_thinking_of_the_turns_that_stay(server):
    def page() -> str:
        return "word " * 2000

    server.says(*(Say(calls=[("page", {})], thinking=n) for n in "ABC"), lambda seen: Say("Done."))
    model = model_on(server, Claude, id="claude-haiku-4-5", thinking=BUDGET)
    events = Agent(model=model, tools=[page], compaction=Compaction(at_tokens=3000, keep_last=1)).run(
        "Read.", stream=True, stream_intermediate_steps=True
    )
    assert "RunCompacted" in [each.event for each in events]
    assert (server.seen[-1].thinking[-1], server.refusals) == ("C", [])


class Tree(BaseModel):
    branches: list["Tree"]


class Counts(BaseModel):
    by_word: dict[str, int]


Form = create_model("Form", **{f"line_{n}": (str | None, None) for n in range(17)})


@pytest.mark.parametrize("answer", [Tree(branches=[Tree(branches=[])]), Counts(by_word={"a": 1}), Form(line_3="x")])
def test_a_schema_that_it_cannot_enforce_goes_in_the_system_message(server, answer):
    server.says(Say(answer.model_dump_json()))
    assert Agent(model=model_on(server, Claude), response_model=type(answer)).run("Hi").content == answer
    assert server.seen[0].schema is None
    assert next(iter(type(answer).model_fields)) in server.seen[0].system


def test_strict_tools_and_anthropics_own_are_sent(server):
    search = {"type": "web_search_20250305", "name": "web_search"}
    Agent(model=model_on(server, Claude), tools=[tool(strict=True)(clock), search], tool_choice="required").run("Hi")
    strict, own = server.sent["tools"]
    assert (strict["strict"], own, server.sent["tool_choice"]) == (True, search, {"type": "any"})


def test_it_takes_text_files_and_pdfs_by_address_and_says_what_it_cannot_take(server):
    agent = Agent(model=model_on(server, Claude))
    agent.run("Hi", files=[File(content="é".encode(), filename="a.csv"), File(url="https://example.com/a.pdf")])
    assert server.seen[0].media == [("text/plain", "é"), ("url", "https://example.com/a.pdf")]
    with pytest.raises(ModelProviderError, match="only PDF and text files, not application/zip"):
        agent.run("Hi", files=[File(content=b"PK", filename="a.zip")])
    with pytest.raises(ModelProviderError, match="Claude takes no audio"):
        agent.run("Hi", audio=[Audio(content=b"RIFF")])


def test_an_error_in_a_stream_and_a_broken_schema_may_pass(server):
    overloaded = stream(messages.sse(messages.error(529, "Overloaded")))
    server.says(overloaded, lambda seen: messages.render(Say("{"), seen, stop_reason="schema_enforcement_failed"))
    for words in ("Overloaded", "schema_enforcement_failed"):
        with pytest.raises(ModelProviderError, match=words) as raised:
            ask(model_on(server, Claude), streamed=True)
        assert raised.value.retryable
