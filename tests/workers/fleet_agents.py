"""Agents for tests with real worker processes. Tools and models log what they do in the worker's folder."""

import asyncio
import os
import time
from pathlib import Path

from agent_core import Agent, ModelProviderError, ToolContext, tool
from agent_core.perform.compact import CutCall
from agent_core.testing import ScriptedModel, call
from tests.support.windowed import Windowed, page, reads_pages


def log(line):
    with Path("done.log").open("a") as file:
        file.write(f"{line} {os.getpid()}\n")


def logged(folder=Path()):
    path = folder / "done.log"
    return [line.split() for line in path.read_text().splitlines()] if path.exists() else []


def note(word: str) -> str:
    log(word)
    return word


def meet(number: int, context: ToolContext) -> str:
    """Returns only once all eight calls are under way."""
    log(f"meet{number}")
    while sum(word.startswith("meet") for word, _ in logged()) < 8 and not context.cancelled:
        time.sleep(0.02)
    return "met"


def hang_once(context: ToolContext) -> str:
    log("hang")
    while context.attempt == 1:
        time.sleep(0.02)
    return "through"


@tool(requires_confirmation=True)
def refund() -> str:
    return note("refund")


def hang_in_the_third_cut():
    """Clearing results runs none of the user's code, so the hang has to be patched in."""
    make = CutCall.make

    async def make_and_hang(call):
        outcome = await make(call)
        log("cut")
        if sum(word == "cut" for word, _ in logged()) == 3:
            log("hang")
            await asyncio.Event().wait()
        return outcome

    CutCall.make = make_and_hang


def chain(request):
    asked, done = int(request.messages[0].text), sum(message.role == "tool" for message in request.messages)
    return call("note", word=f"link{done}") if done < asked else f"{done} links"


def hand_to(member):
    return call(f"transfer_task_to_{member}", task_description="Go", expected_output="A word")


def steps(name, *replies):
    def respond(request):
        done = sum(message.role == "assistant" for message in request.messages)
        log(f"{name}{done}")
        return replies[done]

    return ScriptedModel(respond)


quick = Agent(name="quick", model=steps("quick", call("note", word="early"), "quick is done"), tools=[note])
slow = Agent(name="slow", model=steps("slow", call("hang_once"), "slow is done"), tools=[hang_once])
third = Agent(name="third", model=ScriptedModel("bottom"))
second = Agent(name="second", model=ScriptedModel(hand_to("third"), "middle"), team=[third])
first = Agent(name="first", model=ScriptedModel(hand_to("second"), "upper"), team=[second])

AGENTS = [
    Agent(name="plain", model=ScriptedModel("Hello")),
    Agent(name="eight", model=ScriptedModel([call("meet", number=n) for n in range(8)], "All met"), tools=[meet]),
    Agent(name="chain", model=ScriptedModel(chain), tools=[note]),
    Agent(name="throttled", model=ScriptedModel(ModelProviderError("Slow down", 429, retry_after=3600)), retries=1),
    Agent(
        name="crash",
        model=steps("model", call("note", word="charge"), call("hang_once"), "Survived"),
        tools=[note, hang_once],
    ),
    Agent(name="leader", model=steps("leader", [hand_to("quick"), hand_to("slow")], "Team done"), team=[quick, slow]),
    Agent(name="deep", model=ScriptedModel(hand_to("first"), "top"), team=[first]),
    Agent(name="refunds", model=ScriptedModel(call("refund"), "Refunded"), tools=[refund]),
    Agent(
        name="reader",
        model=Windowed(window=128_000, answer=reads_pages(300, 20_000, then_the_first=True), keeps_requests=False),
        tools=[page],
    ),
]
