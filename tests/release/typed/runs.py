"""A user's program, for a type checker to read. Each `type: ignore` marks a mistake that the checker must catch."""

from collections.abc import AsyncGenerator, Generator
from datetime import datetime, timedelta
from typing import assert_type

from agent_core import Agent, Image, Message, PgVector, RetryAgentRun, RunResponse, RunResponseEvent, RunStatus
from agent_workers import AsyncClient, AsyncRunHandle, Client, RunHandle, RunRequest

Events = Generator[RunResponseEvent, None, None]
AsyncEvents = AsyncGenerator[RunResponseEvent, None]

LOADED_LATE: type[PgVector] = PgVector


def importing() -> object:
    from agent_core import Agnet  # type: ignore[attr-defined]
    from agent_workers import Cleint  # type: ignore[attr-defined]

    return Agnet, Cleint


def building(members: list[Agent]) -> None:
    leader = Agent(name="leader", team=members, retries=2)
    assert_type(leader.team, list[Agent] | None)
    Agent(retrys=2)  # type: ignore[call-arg]
    Agent(retries="2")  # type: ignore[arg-type]
    RetryAgentRun("No.", user_message=Message(role="user", content="Again"))
    RetryAgentRun("No.", user_message=7)  # type: ignore[arg-type]


def running(agent: Agent, flag: bool) -> None:
    assert_type(agent.run("Hi"), RunResponse)
    assert_type(agent.run("Hi", stream=False, user_id="ann", images=(Image(url="u"),)), RunResponse)
    assert_type(agent.run(messages=[{"role": "user", "content": "Hi"}], stream=True), Events)
    assert_type(agent.run("Hi", stream=flag), RunResponse | Events)
    assert_type(agent.continue_run(run_id="r", updated_tools=[]), RunResponse)
    assert_type(agent.continue_run(agent.run_response, stream=True), Events)
    agent.print_response("Hi", markdown=True, session_id="s")

    print(agent.run("Hi").contnet)  # type: ignore[attr-defined]
    print(agent.run("Hi", stream=True).content)  # type: ignore[attr-defined]
    agent.run("Hi", sesion_id="s")  # type: ignore[call-overload]
    agent.run("Hi", user_id=7)  # type: ignore[call-overload]
    agent.run("Hi", priority="high")  # type: ignore[call-overload]
    agent.continue_run(context={})  # type: ignore[call-overload]
    agent.print_response("Hi", markdwon=True)  # type: ignore[call-arg]


async def awaiting(agent: Agent) -> None:
    assert_type(await agent.arun("Hi"), RunResponse)
    assert_type(await agent.arun("Hi", stream=True), AsyncEvents)
    assert_type(await agent.acontinue_run(), RunResponse)
    assert_type(await agent.acontinue_run(stream=True), AsyncEvents)

    print(agent.arun("Hi").content)  # type: ignore[attr-defined]


def submitting(client: Client, agent: Agent) -> None:
    assert_type(client.submit(agent, "Hi", priority="high", tags=["a"], timeout=5, stream=True), RunHandle)
    assert_type(client.submit_many("a", ["One", RunRequest("Two", priority="low")], user_id="ann"), list[RunHandle])
    assert_type(client.list(agent=agent, status=RunStatus.paused, tag="a", limit=5), list[RunHandle])
    assert_type(client.agent("a").run("Hi", priority="high"), RunResponse)
    assert_type(client.agent("a").continue_run(stream=True), Events)
    client.agent("a").print_response("Hi", stream=True, markdown=True, priority="high")
    RunRequest("Hi").user_id = "ann"

    client.submit("a", "Hi", priorty="high")  # type: ignore[call-arg]
    client.submit("a", "Hi", priority="urgent")  # type: ignore[arg-type]
    client.submit_many("a", ["Hi"], timeout="5")  # type: ignore[arg-type]
    client.list(session="s")  # type: ignore[call-arg]
    client.agent("a").run("Hi", priorty="high")  # type: ignore[call-overload]
    client.agent("a").print_response("Hi", priority="urgent")  # type: ignore[arg-type]
    RunRequest("Hi", on_busy="wait")  # type: ignore[arg-type]


def waking(client: Client) -> None:
    run = client.submit("a", 7, start_at=timedelta(hours=1))
    assert_type(run.waiting_for()[0].until, datetime | None)
    assert_type(run.send("Stop"), RunHandle)
    assert_type(client.list(waiting=True), list[RunHandle])
    client.submit("a", "Hi", on_busy="steer")
    client.signal("paid", {"cents": 40})

    client.submit("a", "Hi", start_at="noon")  # type: ignore[arg-type]
    client.list(waiting="yes")  # type: ignore[arg-type]


async def submitting_awaited(client: AsyncClient) -> None:
    await client.signal("paid")
    assert_type(await client.submit("a", "Hi", on_busy="reject"), AsyncRunHandle)
    assert_type(await client.agent("a").arun("Hi", stream=True, tags=["a"]), AsyncEvents)

    await client.submit("a", "Hi", metadata=[])  # type: ignore[arg-type]
