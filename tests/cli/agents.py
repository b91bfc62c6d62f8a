"""The agents that the commands are tried on."""

import json
import threading
from collections import Counter

from pydantic import BaseModel

from agent_core import Agent, File, ModelProviderError, Price, ToolContext, tool, workflow
from agent_core.models.base import Reply
from agent_core.testing import ScriptedModel, call
from tests.support.windowed import Windowed, page, reads_pages

asked = Counter()
"""How often `echo`'s model was paid for each message."""
mended = threading.Event()
released = threading.Event()
HOSTILE = "[bold]:smile:[/bold] \x1b]0;title\x07"


def echo(request):
    text = request.messages[-1].text
    asked[text] += 1
    if text.startswith("fail") and not mended.is_set():
        raise ModelProviderError("The provider said no.", 400)
    return Reply("First,", cut=True) if text == "Tell me all" else f"You said {text}"


def repeat_result(request):
    return f"Result: {request.messages[-1].text}"


def muse(request):
    request.on_reasoning("Let me see")
    released.wait(60)
    request.on_reasoning = None
    return Reply("Seen.", reasoning="Let me see")


def stumble(request):
    request.on_text("A false start")
    released.wait(60)
    raise ModelProviderError("The connection broke.")


@tool(requires_confirmation=True)
def refund(order_id: int) -> str:
    return f"refunded {order_id}"


@tool(requires_user_input=True, user_input_fields=["address", "copies"])
def send_receipt(address: str, copies: int, paper: str = "A4") -> str:
    return f"sent {copies + 1} to {address}"


@tool(external_execution=True)
def locate() -> str:
    raise AssertionError("It runs outside the agent.")


def hold() -> str:
    released.wait(60)
    return "released"


@tool(max_concurrency=1)
def single(number: int) -> str:
    return hold()


def look_up(term: str) -> str:
    return HOSTILE


def export() -> list:
    return [File(content=content, filename="../a.txt") for content in (b"first", b"second")]


class City(BaseModel):
    name: str


def calling(name, tool, *calls):
    return Agent(name=name, tools=[tool], model=ScriptedModel(list(calls), repeat_result))


@workflow
def purchase(order: dict, context: ToolContext) -> dict:
    context.step("email", str, order["item"])
    price = context.wait_for(f"reply:{order['item']}", timeout=86_400)
    return {"price": price, "bought": context.confirm(f"Buy for {price}?", expires_after=3600)}


@workflow
def invert(number: int) -> float:
    return 1 / number


@workflow
def invert_all(numbers: list[int], context: ToolContext) -> list:
    return [each.content for each in context.map("invert", numbers)]


@workflow
def parse(text: str):
    asked[text] += 1
    return json.loads(text)


scout = calling("scout", look_up, call("look_up", term="owls"))

AGENTS = [
    purchase,
    invert,
    invert_all,
    parse,
    Agent(name="echo", model=ScriptedModel(echo)),
    Agent(name="structured", model=ScriptedModel({"name": "Oslo"}), response_model=City),
    Agent(name="stumbler", model=ScriptedModel(stumble, "The right answer."), retries=1, delay_between_retries=0),
    Agent(name="muser", model=ScriptedModel(muse)),
    Agent(name="patient", model=ScriptedModel(ModelProviderError("Busy.", 429)), retries=1, delay_between_retries=900),
    Agent(name="exporter", model=ScriptedModel(call("export"), echo, price=Price(1000, 0)), tools=[export]),
    Agent(name="reader", model=Windowed(window=4000, context_window=4000, answer=reads_pages(9, 2000)), tools=[page]),
    calling("refunder", refund, call("refund", order_id=7)),
    calling("refunds", refund, call("refund", order_id=7), call("refund", order_id=8)),
    calling("mailer", send_receipt, call("send_receipt")),
    calling("locator", locate, call("locate")),
    calling("holder", hold, call("hold")),
    calling("queuer", single, call("single", number=1), call("single", number=2)),
    Agent(
        name="leader",
        team=[scout],
        retries=1,
        delay_between_retries=0,
        model=ScriptedModel(
            ModelProviderError("Too many requests.", 429),
            ["Let me ask.", call("transfer_task_to_scout", task_description="Find owls", expected_output="Facts")],
            f"Found {HOSTILE}",
        ),
    ),
]
