"""The agents of the tenant `acme`, whose runs are kept in `stored/` from release 0.2.0 on.

Their names, tools and steps must stay as they are.
"""

from datetime import timedelta

from agent_core import Agent, Compaction, File, Price, ToolContext, tool, workflow
from agent_core.testing import ScriptedModel, call
from tests.release.agents import last_words, may_finish

TENANT = "acme"
KEYS = {"ann": "aw_" + "a" * 48, "revoked": "aw_" + "b" * 48}
LIMITS = {"share": 3, "max_running": 20, "max_priority": "normal", "monthly_cost": 500}
PRICE = Price(input=1_000, output=2_000)
DAY = timedelta(days=1)
HOARD = " ".join(map(str, range(5_000)))
"""Large enough for a state that holds it to be stored in parts."""
PAGE = "Four words of text. " * 150
REPORT = File(content=b"a,b\n\xff\x00", filename="report.csv", mime_type="text/csv")

performed = []
"""The side effects in this process, by which a test sees whether a stored one is repeated."""


def perform(what):
    performed.append(what)
    return what


def nap(context: ToolContext) -> str:
    done = context.step("yawn", perform, "yawned")
    context.sleep(DAY)
    return f"{done} and slept"


@workflow
def purchase(item: str, context: ToolContext) -> dict:
    asked = context.step("ask", perform, f"asked for {item}")
    price = context.wait_for(f"price:{item}")
    return {"asked": asked, "price": price, "bought": context.confirm(f"Buy {item} for {price}?")}


@workflow
def basket(items: list[str], context: ToolContext) -> list:
    return [child.content["price"] for child in context.map(purchase, items, concurrency=2)]


@workflow
def patience(key: str, context: ToolContext) -> bool:
    try:
        return context.wait_for(key, timeout=DAY)
    except TimeoutError:
        return False


@workflow
def offer(question: str, context: ToolContext) -> bool:
    return context.confirm(question, expires_after=DAY)


def hold() -> str:
    may_finish.wait()
    return "held"


def hoard(agent: Agent) -> str:
    agent.session_state |= {"hoard": HOARD, "place": (1, 2)} if agent.context else {"hoard": HOARD}
    return perform("hoarded")


def weigh(agent: Agent) -> str:
    may_finish.wait()
    return f"{agent.session_state['hoard'] == HOARD} {agent.session_state.get('place')}"


def slide(agent: Agent, item: int) -> str:
    agent.session_state["recent"] = [*agent.session_state["recent"][1:], item]
    return str(agent.session_state["recent"])


def fetch(page: int) -> str:
    return f"{perform(f'page {page}')}: {PAGE}"


@tool(requires_confirmation=True)
def publish() -> File:
    return REPORT


def all_words(request):
    return " | ".join(message.text[:200] for message in request.messages if message.role != "system")


def on_workers():
    def agent(name, *replies, **options):
        return Agent(name=name, model=ScriptedModel(*replies, price=PRICE), **options)

    sleeper = agent("sleeper", call("nap"), last_words, tools=[nap])
    handoff = call("transfer_task_to_sleeper", task_description="Sleep", expected_output="A dream")
    reading = [call("fetch", page=page) for page in range(4)]
    sliding = [call("slide", item=item) for item in (5, 6, 7)]
    cutting = Compaction(at_tokens=2_000, keep_last=1, model=ScriptedModel("A summary", price=PRICE))
    return [
        *(sleeper, purchase, basket, patience, offer),
        agent("leader", handoff, last_words, team=[sleeper]),
        agent("hoarder", call("hoard"), call("weigh"), last_words, tools=[hoard, weigh]),
        agent("window", *sliding, last_words, tools=[slide], session_state={"recent": [1, 2, 3, 4]}),
        agent("reader", *reading, call("hold"), all_words, tools=[fetch, hold], compaction=cutting),
        agent("press", call("publish"), "Published", tools=[publish]),
        agent("listener", call("hold"), all_words, tools=[hold]),
        agent("echo", last_words),
    ]
