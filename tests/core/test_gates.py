"""Rate limits and limits of concurrency, within one process."""

import asyncio
import uuid

import pytest

from agent_core import LimitExceeded, Reply, RunTimeout, Usage, tool
from agent_core.testing import ScriptedModel, call
from agent_core.values.limits import DEFAULT_LIMITS
from tests.scenarios.scripts import add, make


@pytest.mark.parametrize(
    "limit", [{"requests_per_minute": 2}, {"requests_per_minute": 4 / 2}, {"tokens_per_minute": 1000}]
)
def test_models_with_one_id_share_their_limit(limit):
    def agent(model_id, **options):
        costly = Reply("ok", usage=Usage(input_tokens=900))
        return make(model=ScriptedModel(costly, id=model_id, **limit), **options)

    model_id = uuid.uuid4().hex
    agent(model_id).run("Hi")
    agent(model_id).run("Hi")
    late = agent(model_id, run_timeout=0.2)
    with pytest.raises(RunTimeout):
        late.run("Hi")
    assert late.model.requests == []
    assert agent(uuid.uuid4().hex).run("Hi").content == "ok"


def test_a_cancelled_call_gives_its_place_to_the_next_run():
    @tool(max_concurrency=1)
    async def only_one(wait: bool) -> str:
        entered.set()
        return await asyncio.Event().wait() if wait else "In"

    async def main():
        holder = asyncio.create_task(make(call("only_one", wait=True), tools=[only_one]).arun("Hi"))
        await entered.wait()
        with pytest.raises(RunTimeout):
            await make(call("only_one", wait=False), "ok", tools=[only_one], run_timeout=0.2).arun("Hi")
        holder.cancel()
        return await make(call("only_one", wait=False), "ok", tools=[only_one]).arun("Hi")

    entered = asyncio.Event()
    assert asyncio.run(main()).tools[0].result == "In"


def test_a_model_that_never_stops_calling_meets_the_limit_of_calls(monkeypatch):
    monkeypatch.setattr(DEFAULT_LIMITS, "max_model_calls", 5)
    agent = make(lambda _: call("add", a=1, b=1), tools=[add])
    with pytest.raises(LimitExceeded, match="MAX_MODEL_CALLS"):
        agent.run("Hi")
    assert len(agent.model.requests) == 5
