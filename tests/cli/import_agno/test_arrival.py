"""What an agent of ours finds after the import."""

import base64
import json
import os
import zlib
from datetime import UTC, datetime
from pkgutil import resolve_name

import pytest
from agno.media import Audio, Image, ImageArtifact
from agno.memory import v2
from agno.memory.agent import AgentMemory
from agno.memory.db.postgres import PgMemoryDb
from agno.memory.db.sqlite import SqliteMemoryDb
from agno.memory.manager import MemoryManager
from agno.memory.summary import SessionSummary
from agno.team import Team
from agno.tools import tool
from agno.tools.reasoning import ReasoningTools
from agno.workflow import Workflow
from pydantic import BaseModel

from agent_core import Agent, Memory, PostgresMemoryDb, PostgresStorage, RunStatus
from agent_core.testing import ScriptedModel
from agent_workers.testing import embedded
from tests.cli.import_agno.old import Scripted, Scripting, call
from tests.support.mock_openai import ANSWER, mock_openai

on_both = pytest.mark.parametrize("old", ["sqlite", "postgres"], indirect=True)
PNG = b"\x89PNG\r\n\x1a\n\x00\xff"
SHOPPING = [
    ("user", "Tea and jam, please."),
    ("assistant", 'add_to_cart{"item": "tea"} add_to_cart{"item": "jam"}'),
    ("tool", "Added tea."),
    ("tool", "Added jam."),
    ("assistant", "Both are in."),
]
THANKS = [("user", "Thanks."), ("assistant", "Re: Thanks.")]


def shopping():
    return [call("add_to_cart", item="tea"), call("add_to_cart", item="jam")], "Both are in."


def spoken(messages):
    """Each message's role, with its text or its calls. Checks that each call has its own id, and then its result."""
    asked = [each["id"] for message in messages for each in message.tool_calls or ()]
    assert asked == [message.tool_call_id for message in messages if message.role == "tool"]
    assert len(set(asked)) == len(asked) and all(asked)
    calls = [[each["function"] for each in message.tool_calls or ()] for message in messages]
    texts = [" ".join(each["name"] + each["arguments"] for each in some) for some in calls]
    return [(message.role, text or message.text) for message, text in zip(messages, texts, strict=True)]


def write_a_shop(old):
    memory = old.memory(model=Scripted())  # it has every session's summary, and so has each row that it is stored in

    def agent(summary, *replies, **options):
        memory.summary_manager.model.saying(json.dumps({"summary": summary, "topics": ["food"]}))
        return old.agent(*replies, memory=memory, enable_session_summaries=True, extra_data={"plan": "gold"}, **options)

    agent("Of bo.").run("Hello.", session_id="other", user_id="bo")
    agent("Began.", *shopping(), session_name="Groceries").run(
        "Tea and jam, please.", session_id="s1", user_id="ana", images=[Image(content=PNG)]
    )
    agent("Bought tea.").run("Thanks.", session_id="s1", user_id="ana")
    assert "bo" in old.storage().read("s1").memory["summaries"]
    old.sql("UPDATE chats SET created_at = 1700000000, updated_at = 1700000500 WHERE session_id = 's1'")
    old.remember("m2", 'Drinks "green" tea, won\'t touch café.', topics=["tea"], input="I like tea.")
    old.remember("m1", "Lives in Porto.", last_updated=datetime(2025, 1, 2, 3, 4))
    old.sql("UPDATE facts SET created_at = '2025-01-01 00:00:00' WHERE id = 'm2'")
    old.remember("m3", "Is someone else.", user_id="bo")


def shop(**options):
    return Agent(
        name="shop",
        model=ScriptedModel("New answer."),
        instructions="The cart has {cart}.",
        add_state_in_messages=True,
        add_history_to_messages=True,
        add_memory_references=True,
        add_session_summary_references=True,
        **options,
    )


def check_the_next_request(agent):
    system, *history, _ = agent.model.requests[0].messages
    assert spoken(history) == SHOPPING + THANKS
    assert history[0].images[0].content == PNG
    for words in ("['tea', 'jam']", "Bought tea.", "won't touch café", "Lives in Porto."):
        assert words in system.text
    for words in ("Old instructions.", "Of bo.", "someone else"):
        assert words not in system.text


@on_both
def test_an_agent_goes_on_where_agno_stopped(old, new, cli):
    write_a_shop(old)
    before = old.contents()
    if old.is_sqlite:
        assert new.copy() == ({"chats": (2, 0, 0, 0), "facts": (3, 0, 0, 0)}, [])
        storage, memory = new.storage, new.memory
    else:
        assert cli("import-agno", old.place, old.place, "--to-schema", "ours").code == 0
        storage = PostgresStorage("chats", schema="ours", db_engine=old.engine)
        memory = Memory(db=PostgresMemoryDb("facts", schema="ours", db_engine=old.engine))
    assert old.contents() == before

    session = storage.read("s1", user_id="ana")
    assert (session.created_at, session.updated_at) == (1700000000, 1700000500)
    assert (session.session_data["session_name"], session.extra_data) == ("Groceries", {"plan": "gold"})
    assert (session.agent_data, session.summary("ana").topics) == ({"name": "shop"}, ["food"])
    assert list(session.memory["summaries"]) == ["ana"]
    assert storage.get_all_session_ids() == ["other", "s1"]

    theirs, (first, second) = old.storage().read("s1").memory["runs"], storage.runs("s1")
    assert [first.run_id, second.run_id] == [run["run_id"] for run in theirs]
    assert (first.status, first.model, first.content) == (RunStatus.completed, "old-model", "Both are in.")
    assert first.created_at == theirs[0]["messages"][1]["created_at"]
    assert [(each.tool_call_id, each.result) for each in first.tools] == [
        (each["tool_call_id"], each["result"]) for each in theirs[0]["tools"]
    ]
    tea, porto = memory.get_user_memories("ana")
    assert (tea.memory_id, tea.topics, tea.input) == ("m2", ["tea"], "I like tea.")
    assert (porto.memory_id, porto.last_updated) == ("m1", datetime(2025, 1, 2, 3, 4))

    agent = shop(storage=storage, memory=memory, session_id="s1")
    assert (agent.session_metrics.input_tokens, agent.session_metrics.total_tokens) == (30, 45)
    agent.run("And now?", user_id="ana")
    check_the_next_request(agent)


@on_both
def test_workers_go_on_where_agno_stopped_for_one_tenant(old, cli, tmp_path):
    write_a_shop(old)
    ledger = os.environ["AGENT_WORKERS_DATABASE_URL"] = "sqlite:///ledger.db" if old.is_sqlite else old.place
    assert cli("import-agno", old.place, "--tenant", "acme").code == 0

    with embedded(agent := shop(), database_url=ledger, tenant="acme") as client:
        client.submit("shop", "And now?", session_id="s1", user_id="ana").result(60)
        check_the_next_request(agent)
        with client.for_tenant("rival") as rival:
            assert rival.agent("shop").get_user_memories("ana") == []
        assert cli("import-agno", old.place, "--tenant", "acme").code == 0

        client.forget_user("ana")
        again = cli("import-agno", old.place, "--tenant", "acme")
        assert again.out.count("the copy has been deleted") == 3
        assert client.agent("shop").get_user_memories("ana") == []
        assert client.agent("shop").get_session_summary("s1", "ana") is None


@pytest.mark.parametrize("name", ["anthropic:Claude", "google:Gemini"])
def test_results_that_agno_stored_in_a_providers_own_form_are_paired_with_their_calls(old, new, name):
    model = type("Model", (Scripting, resolve_name(f"agno.models.{name}")), {})().saying(*shopping())
    model.usage = {"input_tokens": 10, "output_tokens": 5, "total_tokens": 15, "cached_tokens": 4}
    old.agent(model=model).run("Tea and jam, please.", session_id="s1")
    assert len(old.storage().read("s1").memory["runs"][0]["messages"]) == 5  # both results are in one
    new.copy()
    assert new.storage.runs("s1")[0].metrics["input_tokens"] == ([14, 14] if "Claude" in name else [10, 10])
    assert spoken(new.go_on("s1")) == SHOPPING


def test_results_in_bedrocks_form(old, new):
    old.agent(*shopping()).run("Tea and jam, please.", session_id="s1")
    with old.editing_runs("s1") as [run]:  # Agno's Bedrock needs boto3, so its form is imitated
        parts = [
            {"toolResult": {"toolUseId": each["tool_call_id"], "content": [{"json": {"result": each["content"]}}]}}
            for each in reversed(run["messages"][3:5])
        ]
        run["messages"][3:5] = [{"role": "user", "content": parts}]
    new.copy()
    assert spoken(new.go_on("s1")) == SHOPPING


@pytest.mark.filterwarnings("ignore:.*ClientWrapper.__del__")  # Agno deep-copies the SDK's client
@pytest.mark.parametrize("name", ["OpenAIChat", "OpenAIResponses"])
def test_a_server_that_repeats_its_call_ids(old, new, name):
    with mock_openai() as mock:
        model = resolve_name(f"agno.models.openai:{name}")(base_url=mock["OPENAI_BASE_URL"], api_key="mock")
        for message in ("One.", "Two."):
            old.agent(model=model).run(message, session_id="s1")
    new.copy()
    turn = [("assistant", 'add_to_cart{"item": "text"}'), ("tool", "Added text."), ("assistant", ANSWER)]
    assert spoken(history := new.go_on("s1")) == [("user", "One."), *turn, ("user", "Two."), *turn]
    assert [run.tools[0].tool_call_id for run in new.storage.runs("s1")[:2]] == ["call_1", history[6].tool_call_id]


def test_calls_without_ids_or_with_broken_arguments_can_be_sent_again(old, new):
    calls, answer = shopping()
    broken = {"id": "c", "type": "function", "function": {"name": "add_to_cart", "arguments": '{"item": '}}
    old.agent([each | {"id": None} for each in calls], answer).run("Tea and jam, please.", session_id="s1")
    old.agent([broken], "Sorry.").run("More.", session_id="s1")
    new.copy()
    history = spoken(new.go_on("s1"))
    assert history[:7] == [*SHOPPING, ("user", "More."), ("assistant", "add_to_cart{}")]


def test_examples_and_instructions_of_any_role_stay_out_of_the_history(old, new):
    examples = [{"role": "user", "content": "Thanks."}, {"role": "assistant", "content": "An example."}]
    for _ in range(2):
        old.agent(add_messages=examples, system_message_role="developer").run("Thanks.", session_id="s1")
    new.copy()
    assert spoken(new.go_on("s1")) == THANKS * 2


def test_a_structured_answer_is_kept(old, new):
    class Order(BaseModel):
        item: str

    old.agent('{"item": "tea"}', response_model=Order).run("Order.", session_id="s1")
    new.copy()
    assert new.said("s1") == [{"item": "tea"}]


def test_reasoning_and_references_are_kept(old, new):
    options = {
        "tools": [ReasoningTools()],
        "retriever": lambda **_: [{"content": "Tea is hot."}],
        "add_references": True,
    }
    old.agent([call("think", title="Plan", thought="Look it up.")], **options).run("Tea?", session_id="s1")
    with old.editing_runs("s1") as [run]:
        run["extra_data"]["references"].append({"query": "Jam?", "references": None, "time": None})
    assert new.copy()[1] == []
    [run] = new.storage.runs("s1")
    assert [step.title for step in run.extra_data.reasoning_steps] == ["Plan"]
    assert [each.references for each in run.extra_data.references] == [[{"content": "Tea is hot."}], []]


@on_both
def test_the_older_agent_memory(old, new):
    db = SqliteMemoryDb("facts", db_file=old.place) if old.is_sqlite else PgMemoryDb("facts", db_engine=old.engine)
    db.create()
    MemoryManager(db=db, input_message="I like tea.").add_memory("Likes tea.")
    old.sql("UPDATE facts SET created_at = '2025-01-02 03:04:05+00:00', updated_at = NULL")
    agent = old.agent(*shopping(), memory=AgentMemory(summary=SessionSummary(summary="Bought tea.")))
    agent.run("Tea and jam, please.", session_id="s1", user_id="ana")
    agent.run("Thanks.", session_id="s1", user_id="ana")

    assert new.copy()[1] == []
    [memory] = new.memory.get_user_memories()
    assert (memory.memory_id, memory.memory) == (db.read_memories()[0].id, "Likes tea.")
    assert memory.last_updated == datetime(2025, 1, 2, 3, 4, 5, tzinfo=UTC)
    assert new.storage.head("s1").summary("ana").summary == "Bought tea."
    assert spoken(new.go_on("s1")) == SHOPPING + THANKS


@pytest.mark.parametrize("memory", [lambda: None, AgentMemory], ids=["Memory", "AgentMemory"])
def test_a_pause_is_named_and_arrives_whole_once_agno_has_finished_it(old, new, memory):
    @tool(requires_confirmation=True)
    def refund() -> str:
        """Give the money back."""
        return "Refunded."

    agent = old.agent([call("refund")], "Done.", tools=[refund], memory=memory())
    paused = agent.run("Refund me.", session_id="s1")
    _, [left] = new.copy()
    assert left.startswith(f"Left the pause of run {paused.run_id!r} in session 's1' of chats: It can't be continued")
    assert [run.status for run in new.storage.runs("s1")] == [RunStatus.cancelled]

    paused.tools[0].confirmed = True
    agent.continue_run(paused)
    assert new.copy() == ({"chats": (0, 1, 0, 0)}, [])
    assert [text for _, text in spoken(new.go_on("s1"))] == ["Refund me.", "refund{}", "Refunded.", "Done."]


def test_failed_and_cancelled_runs_are_stored_and_stay_out_of_the_history(old, new):
    old.chat("s1", "Fails.", "Is cancelled.", "Thanks.")
    with old.editing_runs("s1") as runs:  # Agno 1.7.12 reads such runs, and has no way to store one
        runs[0]["status"], runs[1]["status"] = "ERROR", "CANCELLED"
    new.copy()
    assert [run.status for run in new.storage.runs("s1")] == ["ERROR", "CANCELLED", "COMPLETED"]
    assert spoken(new.go_on("s1")) == THANKS


@on_both
def test_a_team_keeps_its_leaders_conversation_and_a_workflow_is_left(old, new):
    class Flow(Workflow):
        def run(self):
            return old.agent().run("A step.", session_id="step")

    handoff = call("transfer_task_to_member", member_id="shop", task_description="Find tea.", expected_output="Tea")
    Team(
        [old.agent("Found it.")],
        name="crew",
        model=Scripted().saying([handoff], "We have tea."),
        storage=old.storage("teams", mode="team"),
        team_session_state={"aisle": 4},
        telemetry=False,
    ).run("Any tea?", session_id="t1", user_id="ana")
    Flow(storage=old.storage("flows", mode="workflow"), session_id="w1", telemetry=False).run()

    counts, (member, workflow, members_runs) = new.copy("--table=chats", "--table=flows", "--table=teams=chats")
    assert counts == {"chats": (1, 0, 0, 1), "flows": (0, 0, 0, 1), "teams": (1, 0, 0, 0)}
    assert member.startswith("Left session 't1' of chats: It is a team member's")
    assert workflow.startswith("Left session 'w1' of flows: It is a workflow's")
    assert members_runs.startswith("Left the members' own runs of run")
    session = new.storage.head("t1")
    assert (session.agent_data, session.state["team_session_state"]["aisle"]) == ({"name": "crew"}, 4)
    asked, _, result, answer = spoken(new.go_on("t1"))
    assert (asked, result, answer) == (("user", "Any tea?"), ("tool", "Found it."), ("assistant", "We have tea."))


def test_media_arrive_but_no_file_is_read_and_none_unpacks_without_bound(old, new, tmp_path):
    (tmp_path / "secret.png").write_bytes(PNG)
    images = [Image(url="http://127.0.0.1/cat.png", detail="low"), Image(filepath="secret.png"), Image(content=PNG)]

    def draw(agent):
        """Make a picture."""
        agent.add_image(ImageArtifact(id="i", content=base64.b64encode(PNG), mime_type="image/png"))
        return "Drawn."

    audio = [Audio(content=b"\xffRIFF", format="wav")]
    old.agent([call("draw")], tools=[draw]).run("Look.", session_id="s1", images=images, audio=audio)
    with old.editing_runs("s1") as [run]:
        run["messages"][1]["images"][2]["content"] = base64.b64encode(zlib.compress(bytes(20_000_001), 1)).decode()

    _, (path, bomb) = new.copy()
    assert "only its path" in path and "larger than 20,000,000 bytes" in bomb
    asked, *_ = new.go_on("s1")
    assert [(each.url, each.detail) for each in asked.images] == [("http://127.0.0.1/cat.png", "low")]
    assert [(each.content, each.format) for each in asked.audio] == [(b"\xffRIFF", "wav")]
    assert [(each.content, each.format) for each in new.storage.runs("s1")[0].images] == [(PNG, "png")]


def test_memories_whose_table_is_elsewhere_are_named_once(old, new):
    (memory := v2.Memory()).add_user_memory(v2.UserMemory("Likes tea."), "ana")
    for session_id in ("s1", "s2"):
        old.agent(memory=memory).run("Hi.", session_id=session_id, user_id="ana")
    [left] = new.copy()[1]
    assert left.startswith("Left the memories inside 2 sessions of chats: ") and "import that too" in left
