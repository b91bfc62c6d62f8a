"""A user's tools and set-up, for a type checker to read. Each `type: ignore` marks a mistake that it must catch."""

from datetime import timedelta
from functools import partial
from typing import Any, assert_type

from agent_core import (
    Agent,
    Function,
    MCPTools,
    RunResponse,
    StepFailed,
    ToolContext,
    Toolkit,
    UserMemory,
    tool,
    workflow,
)
from agent_core.testing import ScriptedModel
from agent_workers import Client, celery_tool, install
from agent_workers.testing import embedded


@tool
def add(a: int, b: int = 1) -> int:
    return a + b


@tool(retries=2, name="get")
async def fetch(url: str) -> str:
    return url


def plain(price: float) -> str:
    return str(price)


class Shop(Toolkit):
    def __init__(self) -> None:
        super().__init__(tools=[self.price])

    @tool(timeout=1)
    def price(self, item: str) -> float:
        return 1.0


async def calling() -> None:
    assert_type(add(1, b=2), int)
    assert_type(await fetch("u"), str)
    assert_type(Shop().price("tea"), float)
    assert_type(add.retries, int)

    add("1")  # type: ignore[arg-type]
    add(1).upper()  # type: ignore[attr-defined]
    await fetch(link="u")  # type: ignore[call-arg]
    Shop().price(1)  # type: ignore[arg-type]


def collecting(name: str, arguments: dict[str, Any]) -> None:
    functions: list[Function] = [add, fetch, Function("f", entrypoint=plain)]
    Agent(tools=[*functions, plain, Shop(), tool(partial(plain, 1.0), name="one")])
    {each.name: each for each in [add, fetch]}[name](**arguments)


def giving_options() -> None:
    tool(requires_confirmation=True)(plain)(1.0)
    MCPTools("server", include_tools=["a"])

    tool(retrys=2)  # type: ignore[call-overload]
    tool(plain, timeout="1")  # type: ignore[call-overload]
    MCPTools("server", include_tool=["a"])  # type: ignore[call-arg]
    ScriptedModel("Hi", max_retrys=1)  # type: ignore[call-arg]
    UserMemory("Likes tea", memoryid="1")  # type: ignore[call-arg]


@workflow(retries=1)
async def purchase(item: str, context: ToolContext) -> None:
    try:
        context.step("price", plain, 1.0)
        await context.astep("fetch", fetch, url=item)
    except StepFailed:
        context.sleep(timedelta(days=1))
    assert_type(context.idempotency_key, str)
    assert_type(ToolContext(idempotency_key="k").confirm("Buy?", expires_after=60), bool)
    assert_type(context.run("buyer", context.wait_for("reply", timeout=5), retries=1), RunResponse)
    assert_type(context.map(Agent(), [1, 2], concurrency=2), list[RunResponse])

    context.step("price", plain, "1")  # type: ignore[arg-type]
    context.sleep("1d")  # type: ignore[arg-type]
    context.run("buyer", "Hi", session_id="s")  # type: ignore[call-arg]


def waiting(task: Any) -> None:
    assert_type(purchase, Agent)
    assert_type(workflow(plain), Agent)
    tool(requires_confirmation=lambda price: price > 500, expires_after=timedelta(days=1))(plain)
    Agent(tools=[celery_tool(task, timeout=timedelta(hours=2), name="ship", retries=1)])

    workflow(retrys=1)  # type: ignore[call-overload]
    celery_tool(task, retrys=1)  # type: ignore[call-arg]


def starting_workers(app: Any, agent: Agent) -> None:
    install(app, [agent, "more_agents"], database_url="sqlite://", lease_seconds=5)
    with embedded([agent], max_model_calls=5) as client:
        _: Client = client
        client.skip(timedelta(days=3))
        client.skip("3d")  # type: ignore[arg-type]

    install(app, agent, databse_url="sqlite://")  # type: ignore[call-arg]
    install(app, agent, lease_seconds=[])  # type: ignore[arg-type]
    embedded([agent], max_model_cals=5)  # type: ignore[call-arg]
