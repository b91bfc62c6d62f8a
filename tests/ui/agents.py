"""The agents that the tests of the runs page share. A run holds still until its test lets it go."""

import asyncio
import threading
from collections import defaultdict
from datetime import date

from pydantic import BaseModel

from agent_core import Agent, File, Price, ToolContext, tool, workflow
from agent_core.errors import ModelProviderError
from agent_core.models.base import Reply
from agent_core.testing import ScriptedModel, call
from tests.support.windowed import Windowed, page, reads_pages

MARKUP = "<img src=x onerror=\"document.title='ran'\"><b id=injected>bold</b></textarea>{{ 7 * 7 }}"

released = defaultdict(threading.Event)
"""By tenant, or for a model by the message."""


class Choice(BaseModel):
    city: str


def echo(request):
    return f"Heard: {request.messages[-1].text}"


def hold(context: ToolContext) -> str:
    context.progress("Halfway there")
    while not (released[context.tenant].wait(0.02) or context.cancelled):
        pass
    return "let go"


async def speak_then_hold(request):
    request.on_reasoning(MARKUP)
    request.on_text("Once upon a time")
    while not released[request.messages[-1].text].is_set():
        await asyncio.sleep(0.02)
    request.on_reasoning = None
    return Reply("Once upon a time", reasoning=MARKUP)


@tool(requires_confirmation=True)
def refund(order: int, why: str = "") -> str:
    return f"refunded {order}"


@tool(requires_user_input=True, user_input_fields=["seats", "day", "extras"])
def book(city: str, seats: int, day: date, extras: list) -> str:
    return f"booked {seats + 1} less one in {city} on {day:%d %B} with {len(extras)} extras"


@tool(external_execution=True)
def survey(site: str) -> str:
    raise AssertionError("It runs outside.")


@tool(retries=1, delay_between_retries=0.05)
def flaky(context: ToolContext) -> str:
    if context.attempt == 1:
        raise TimeoutError("no answer")
    return "answered"


@tool(retries=1, delay_between_retries=3600)
def broken() -> str:
    raise OSError(MARKUP)


@tool(rate_limit="1/hour")
def scarce() -> str:
    return "had it"


def export() -> File:
    return File(content=MARKUP.encode(), filename="<b>a & b%20#1.html")


@workflow
def purchase(items: list[int], context: ToolContext) -> dict:
    context.step("email", len, items)
    price = context.wait_for(f"reply:{MARKUP}", timeout=86_400)
    return {"total": sum(items) * price, "bought": context.confirm(f"Buy {MARKUP}?", expires_after=3600)}


def nap(context: ToolContext) -> str:
    context.sleep(86_400)
    return "awake"


def delegate(context: ToolContext) -> str:
    return context.run("sleepy", "Rest").content


def agent(name, *script, **options):
    return Agent(name=name, model=ScriptedModel(*script, echo, id=f"{name}-model"), **options)


def hand_to(member):
    return call(f"transfer_task_to_{member}", task_description="Do it", expected_output="Done")


clerk = agent("clerk", [call("flaky"), call("refund", order=7)], tools=[flaky, refund])
AGENTS = [
    agent("echo"),
    Agent(name="wordy", model=ScriptedModel(Reply("First,", cut=True))),
    Agent(name="typed", model=ScriptedModel(Reply('{"city": "Braga"}', reasoning="Up north")), response_model=Choice),
    agent("exporter", call("export"), tools=[export]),
    Agent(name="reader", model=Windowed(window=800, answer=reads_pages(20, 40), price=Price(1, 1)), tools=[page]),
    agent("holder", call("hold"), tools=[hold]),
    agent("bulky", [call("hold"), call("hold")], tools=[hold], session_state={"book": "long" * 10_000}),
    Agent(name="teller", model=ScriptedModel(speak_then_hold)),
    agent("refunder", call("refund", order=7), tools=[refund]),
    agent("twice", call("refund", order=7), call("refund", order=8), tools=[refund]),
    agent(
        "asker",
        [call("refund", order=7), call("book", city="Porto"), call("survey", site="north")],
        tools=[refund, book, survey],
    ),
    agent("failer", ModelProviderError("The model is overloaded", 400)),
    agent("backer", call("broken"), tools=[broken]),
    agent("limited", [call("scarce"), call("scarce")], tools=[scarce]),
    agent("marker", [MARKUP, call("refund", order=1, why=MARKUP), call("book", city=MARKUP)], tools=[refund, book]),
    purchase,
    agent("sleepy", hand_to("napper"), team=[agent("napper", call("nap"), tools=[nap])]),
    agent("parent", call("delegate"), tools=[delegate]),
    agent("leader", hand_to("deputy"), team=[agent("deputy", hand_to("clerk"), team=[clerk])]),
]
