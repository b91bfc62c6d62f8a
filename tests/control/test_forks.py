"""A fork has the conversation and the session state of its moment, and leaves the original alone."""

from datetime import timedelta

import pytest
import sqlalchemy as sa
from pydantic import BaseModel, SecretStr

from agent_core import File, Image, Memory, Price, QuotaError, ToolContext, tool, workflow
from agent_core.prompts import system
from agent_core.testing import ScriptedModel, call
from agent_workers import Conflict, RunStatus, UnknownAgent
from agent_workers.ledger import claims, erase, formats, reads, tables
from tests.proofs.stage import LEASE_OWNER
from tests.scenarios.scripts import add, make, outage, sent, transfer
from tests.support.windowed import Windowed, as_sent, page, reads_pages

CHART = b"\x89PNG chart"


class Verdict(BaseModel):
    fine: bool


@pytest.fixture
def ran():
    """The item and the idempotency key of each call of `put`."""
    return []


@pytest.fixture
def shop(ran):
    def put(item: str, agent, context: ToolContext) -> str:
        ran.append((item, context.idempotency_key))
        agent.session_state["cart"].append(item)
        agent.session_state.pop("coupon", None)
        return f"cart: {agent.session_state['cart']}"

    def shop(**options):
        model = ScriptedModel(call("put", item="tea"), call("put", item="jam"), "Done", price=Price(1e6, 0))
        state = {"cart": [], "coupon": (1, 2)}
        return make(**{"model": model, "tools": [put], "session_state": state, "instructions": "Sell."} | options)

    return shop


def finish(stage, handle):
    stage.work()
    return handle


def answering(name="other", **options):
    return make(lambda request: "Other", name=name, **options)


def whole(request):
    """All that a provider is sent."""
    messages = [each.model_dump(exclude={"created_at", "metrics"}) for each in request.messages]
    return messages, request.tools, request.tool_choice, request.response_format


def forks_request(stage, run, at, model):
    """The first request that a fork makes of this model."""
    made = len(model.requests)
    finish(stage, run.fork(at))
    return model.requests[made]


def numbers(run):
    return [step.request for step in run.steps() if step.kind == "model"]


def cart(stage, run):
    return stage.client.get_session(run.session_id).state["cart"]


@pytest.mark.parametrize(("at", "again"), [(1, ["tea", "jam"]), (2, ["jam"]), (3, [])])
def test_a_fork_sends_the_originals_request_and_repeats_nothing_before_it(stage, shop, ran, at, again):
    agent = shop(instructions="Sell. At first: {cart}, {coupon}", add_state_in_messages=True, tool_choice="required")
    run = finish(stage, stage.submit(agent))
    fork = finish(stage, run.fork(at))
    assert whole(agent.model.requests[3]) == whole(agent.model.requests[at - 1])
    assert [item for item, _ in ran] == ["tea", "jam", *again]
    assert len({key for _, key in ran}) == len(ran)
    state = {"cart": ["tea", "jam"], "current_session_id": fork.session_id}
    assert stage.client.get_session(fork.session_id).state == state

    result, own = fork.result(0), run.result(0).metrics["input_tokens"][at - 1 :]
    assert (result.content, len(result.tools), len(result.messages)) == ("Done", len(again), 7)
    assert (result.metrics["input_tokens"], result.cost) == (own, sum(own))
    assert sum(row.cost for row in stage.client.usage()) == run.result(0).cost + sum(own)


def test_the_original_is_untouched_and_each_links_to_the_other(stage, shop):
    run = finish(stage, stage.submit(shop()))

    def stored():
        [row] = stage.rows(sa.select(tables.runs).filter_by(run_id=run.run_id))
        return (
            row,
            stage.rows(sa.select(tables.journal).filter_by(root=row.id)),
            stage.client.get_session(run.session_id),
        )

    before = stored()
    first, second = finish(stage, run.fork(2)), finish(stage, run.fork(1))
    assert stored() == before
    assert stage.client.get(run.run_id).forks == [first.run_id, second.run_id]
    assert [(each.forked_from, each.forked_at) for each in stage.client.list()] == [
        (run.run_id, 1),
        (run.run_id, 2),
        (None, None),
    ]


def test_another_agent_goes_on_with_its_own_prompt_tools_and_model_and_reads_the_message(stage, shop):
    run = finish(stage, stage.submit(agent := shop()))
    stage.offer(agent, other := answering(instructions="Mended.", tools=[add], session_state={"new": 1}))
    fork = finish(stage, run.fork(2, other, "No jam"))
    assert sent(other).texts == ["Instructions:\nMended.", "Hi", "", "cart: ['tea']", "No jam"]
    assert (list(sent(other).tools), fork.agent, fork.message) == (["add"], "other", "No jam")
    assert stage.client.get_session(fork.session_id).state.items() >= {"cart": ["tea"], "new": 1}.items()


def test_after_a_deploy_the_same_agents_mended_prompt_is_tried(stage, shop):
    run = finish(stage, stage.submit(shop()))
    stage.offer(mended := shop(instructions="Mended."))
    assert forks_request(stage, run, 3, mended.model).messages[0].text == "Instructions:\nMended."


def test_the_prompt_has_the_time_memories_summary_and_context_that_the_original_had(stage, monkeypatch):
    def remember(request):
        is_summary = request.response_format is not None
        return {"summary": f"One.\n\n{next(counter)}"} if is_summary else call("add_memory", memory=str(next(counter)))

    counter = iter(range(100))
    agent = make(
        lambda request: {"fine": True},
        memory=Memory(model=ScriptedModel(remember)),
        instructions="Ticket {ticket}",
        context={"ticket": lambda: next(counter)},
        response_model=Verdict,
        **dict.fromkeys(("enable_user_memories", "enable_session_summaries", "use_json_mode"), True),
        **dict.fromkeys(("add_datetime_to_instructions", "add_state_in_messages"), True),
    )
    for _ in range(3):
        run = finish(stage, stage.submit(agent, session_id="s", user_id="ann"))
    original = sent(agent)
    assert "- 1\n- 4" in original.system or "- 4\n- 1" in original.system
    monkeypatch.setattr(system, "_now", lambda agent: "later")
    assert numbers(run) == [1, None, None]
    assert whole(forks_request(stage, run, 1, agent.model)) == whole(original.request)


def test_a_fork_has_the_history_and_its_session_keeps_it_for_a_follow_up(stage):
    agent = make(lambda request: "Yes", add_history_to_messages=True, introduction="Welcome")
    _, run, _ = (finish(stage, stage.submit(agent, text, session_id="s")) for text in ("One", "Two", "Three"))
    fork = finish(stage, run.fork(1, message="Really"))
    finish(stage, stage.submit(agent, "Next", session_id=fork.session_id))
    assert sent(agent).texts == ["Welcome", "One", "Yes", "Two", "Really", "Yes", "Next"]


def test_media_files_thinking_and_sent_messages_outlast_the_original(stage):
    def draw() -> Image:
        return Image(content=CHART, filename="chart.png")

    def reply(request):
        return "Done" if len(request.messages) > 5 else call("draw")

    agent = make(reply, tools=[draw])
    run = stage.submit(agent, files=[File(content=b"terms", filename="terms.txt")])
    claim = stage.work_up_to("tool")
    run.send("In red")
    stage.publish(stage.commit(claim, stage.perform(claim)).outbox)
    stage.work()
    second = agent.model.requests[1]
    assert [[item.content for item in each.media] for each in second.messages] == [[b"terms"], [], [CHART], []]
    assert second.messages[1].provider_data  # as signed thinking is

    fork = run.fork(2)
    erase.erase_session(stage.ledger, "", run.session_id)
    stage.work()
    assert whole(agent.model.requests[3]) == whole(second)
    assert [(each.filename, each.content) for each in fork.result(0).images] == [
        ("chart.png", CHART),
        ("chart-2.png", CHART),
    ]
    assert stage.client.get(fork.run_id).forked_from is None


def test_deleting_a_fork_leaves_the_original_whole(stage):
    run = finish(stage, stage.submit(answering(), images=[Image(content=CHART)]))
    erase.erase_session(stage.ledger, "", finish(stage, run.fork(1)).session_id)
    assert (run.result(0).messages[0].images[0].content, stage.client.get(run.run_id).forks) == (CHART, [])


@pytest.mark.parametrize("pruned", [False, True])
def test_a_fork_of_a_users_session_is_theirs_even_if_the_run_named_no_user(stage, pruned):
    finish(stage, stage.submit(answering(), session_id="s", user_id="ann"))
    if pruned:
        assert len(list(erase.prune(stage.ledger, older_than=-60))) == 1
    fork = finish(stage, finish(stage, stage.submit(answering(), session_id="s")).fork(1))
    assert fork.user_id is None
    assert fork.session_id in erase.sessions_of(stage.ledger, "", "ann")
    assert stage.client.get_session(fork.session_id).user_id == "ann"


@pytest.mark.parametrize(("pages", "size"), [(6, 4000), (30, 200)], ids=["cleared", "summarised"])
def test_a_fork_is_shown_the_cuts_of_its_moment_and_makes_the_later_ones_alike(stage, pages, size):
    window = 4000 if size > 1000 else 2000
    model = Windowed(window=window, context_window=window, answer=reads_pages(pages, size, then_the_first=True))
    run = finish(stage, stage.submit(agent := make(model=model, tools=[page], instructions="Be brief.")))
    original = list(map(as_sent, model.requests))
    assert "read_result" not in original[1]
    assert "read_result" in original[pages - 1]
    assert bool(model.summaries) == (size < 1000)
    for at in (2, pages):
        model.requests.clear()
        fork = finish(stage, run.fork(at))
        assert list(map(as_sent, model.requests))[:-1] == original[at - 1 : -1]
        assert fork.result(0).content == run.result(0).content

    stage.offer(agent, make(model=model, tools=[page], name="promptless"))
    texts = [each.text for each in model.requests[0].messages]
    model.requests.clear()
    finish(stage, run.fork(pages, "promptless"))
    assert [each.text for each in model.requests[0].messages] == texts[1:]


def test_a_fork_of_a_fork_counts_its_own_requests(stage, shop):
    agent = shop(instructions="At first: {cart}", add_state_in_messages=True)
    fork = finish(stage, finish(stage, stage.submit(agent)).fork(2))
    assert numbers(fork) == [1, 2]
    assert whole(forks_request(stage, fork, 1, agent.model)) == whole(agent.model.requests[1])
    assert cart(stage, finish(stage, fork.fork(2))) == ["tea", "jam"]


def test_a_request_counts_once_however_many_attempts_it_took_and_a_failed_one_counts_too(stage):
    def fail(request):
        return QuotaError("No credit.", 402)

    agent = make(outage(), call("add", a=1, b=2), fail, tools=[add], retries=1, delay_between_retries=0)
    run = finish(stage, stage.submit(agent))
    assert (run.status(), numbers(run)) == (RunStatus.error, [None, 1, 2])
    stage.offer(agent, other := answering())
    assert finish(stage, run.fork(2, other)).result(0).content == "Other"
    assert sent(other).results == ["3"]


@pytest.mark.parametrize("ending", ["still running", "cancelled"])
def test_a_run_can_be_forked_at_a_request_that_has_no_reply(stage, shop, ran, ending):
    run = stage.submit(shop())
    claim = stage.work_up_to("tool")
    stage.publish(stage.commit(claim, stage.perform(claim)).outbox)
    stage.work_up_to("model")
    if ending == "cancelled":
        finish(stage, run.cancel())
    assert numbers(run) == [1, 2]
    assert cart(stage, finish(stage, run.fork(2))) == [item for item, _ in ran] == ["tea", "jam"]


def test_a_paused_run_can_be_forked_and_the_fork_asks_for_itself(stage):
    agent = make(call("add", a=1, b=2), "Done", tools=[tool(requires_confirmation=True)(add)])
    run = finish(stage, stage.submit(agent))
    fork = finish(stage, run.fork(1))
    [waiting] = fork.result(0).tools
    waiting.confirmed = True
    assert (finish(stage, fork.resume([waiting])).result(0).content, run.status()) == ("Done", RunStatus.paused)


def test_no_handoff_or_reasoning_is_repeated_and_a_members_run_is_refused(stage):
    member, thinker = answering("helper"), ScriptedModel("<think>Hm</think>")
    leader = make(transfer("helper"), "Done", team=[member], reasoning_model=thinker)
    run = finish(stage, stage.submit(leader))
    assert whole(forks_request(stage, run, 2, leader.model)) == whole(leader.model.requests[1])
    assert (len(member.model.requests), len(thinker.requests)) == (1, 1)
    [handoff] = [step for step in run.steps() if step.kind == "member"]
    with pytest.raises(Conflict, match="Fork the run at the top"):
        stage.client.get(handoff.child_run_id).fork(1)


def test_calls_before_the_fork_count_towards_the_limit_of_tool_calls(stage, shop, ran):
    run = finish(stage, stage.submit(shop(tool_call_limit=1)))
    finish(stage, run.fork(2))
    assert [item for item, _ in ran] == ["tea"]


def test_a_workflow_is_neither_forked_nor_takes_a_fork(stage):
    @workflow
    def same(message):
        return message

    stage.offer(same, agent := answering())
    flow, run = stage.submit(same), stage.submit(agent)
    stage.work()
    with pytest.raises(ValueError, match="A workflow never makes one"):
        flow.fork(1)
    with pytest.raises(ValueError, match="'same' is a workflow"):
        run.fork(1, same)
    with pytest.raises(UnknownAgent):
        run.fork(1, "nobody")


def test_a_fork_keeps_the_options_that_shape_a_run_and_none_that_deliver_it(stage):
    kept = {"user_id": "ann", "context": {"pair": (1, 2)}, "markdown": True, "token_budget": 5000, "timeout": 60}
    shown = {"metadata": {"ticket": 7}, "tags": ["vip"]}
    dropped = {"webhook": "https://example.com/hook", "idempotency_key": "k", "start_at": timedelta(seconds=5)}
    stage.settings.webhook_hosts, stage.settings.webhook_secrets = ["example.com"], {"": SecretStr("s" * 32)}
    run = stage.submit(answering(), priority="low", **kept, **shown, **dropped)
    stage.pass_time()
    stage.work_up_to("model")
    fork = run.fork(1)
    [row] = stage.rows(sa.select(tables.runs).filter_by(run_id=fork.run_id))
    spec = reads.state(stage.ledger, reads.run(stage.ledger, "", fork.run_id)).spec
    assert {name: getattr(spec, name) for name in kept} == kept
    assert (fork.metadata, fork.tags, fork.message, row.priority) == (*shown.values(), "Hi", "low")
    assert (row.errands, row.idempotency_key, row.fingerprint) == (None, None, None)
    assert finish(stage, fork).status() is RunStatus.completed


def test_a_run_of_an_earlier_release_is_forked_only_where_its_state_is_known(stage, shop):
    run = finish(stage, stage.submit(shop()))
    with stage.ledger.connect() as connection:
        connection.execute(tables.journal.update().values(undo=None))
    with pytest.raises(Conflict, match="earlier release"):
        run.fork(2)
    assert cart(stage, finish(stage, run.fork(3))) == ["tea", "jam"]


def test_such_a_run_is_forked_anywhere_if_it_has_no_session_state(stage):
    run = finish(stage, stage.submit(make(call("add", a=1, b=2), "Three", tools=[add])))
    with stage.ledger.connect() as connection:
        connection.execute(tables.journal.update().values(undo=None))
    assert finish(stage, run.fork(1)).result().tools[0].result == "3"


def test_no_worker_of_an_earlier_release_takes_a_fork(stage, shop):
    fork = finish(stage, stage.submit(shop())).fork(2)
    fork.send("A message mustn't lower the format")
    assert stage.rows(sa.select(tables.runs.c.format).filter_by(run_id=fork.run_id)) == [(formats.FORKED,)]
    assert claims.claim(stage.ledger, claims.ClaimRequest(stage.messages[0], token="old"), LEASE_OWNER) is None


def test_a_fork_with_a_large_state_is_stored_in_parts(stage, shop):
    run = finish(stage, stage.submit(shop(), session_state={"book": "x" * 50_000}))
    fork = run.fork(2)
    assert stage.work_up_to("tool").run.format == formats.FORKED_IN_PARTS
    stage.pass_time()
    assert len(stage.client.get_session(finish(stage, fork).session_id).state["book"]) == 50_000
