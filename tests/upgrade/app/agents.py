"""Agents that do what their message plans.

`[r7 work hold / member:count,confirm]` is run r7: one reply that calls `work` and `hold`, one that hands the plan
`count / confirm` to a member, and then an answer that lists the results. A result names its tool and the release that
ran it, as in `work@old`.
"""

import os
import re
import time
from pathlib import Path

import release

import agent_core
from agent_core import Agent, File, Memory, ToolContext, tool
from agent_core.errors import ContextLengthError, ModelProviderError
from agent_core.testing import ScriptedModel, call

HOARD = "0123456789" * 100_000
LONGEST_REQUEST = 50_000
"""The characters in a request beyond which the model refuses it."""

_LOG = os.open("executions.log", os.O_WRONLY | os.O_APPEND | os.O_CREAT)


def executed(name, context):
    result = f"{name}@{release.NAME}"
    os.write(_LOG, f"{context.root_run_id} {result}\n".encode())
    return result


def is_let_go(run_id):
    return Path(f"{run_id}.go").exists()


def quick(name, **options):
    @tool(name=name, **options)
    def run(context: ToolContext) -> str:
        return executed(name, context)

    return run


def held(name, **options):
    @tool(name=name, **options)
    def run(context: ToolContext) -> str:
        result = executed(name, context)
        while not (is_let_go(context.root_run_id) or context.cancelled):
            time.sleep(0.02)
        return result

    return run


@tool(retries=1, delay_between_retries=3600)
def flaky(context: ToolContext) -> str:
    result = executed("flaky", context)
    if context.attempt == 1:
        raise OSError("Try again.")
    return result


@tool(requires_user_input=True, user_input_fields=["address"])
def fill(address: str, context: ToolContext) -> str:
    return f"{executed('fill', context)}:{address}"


def count(agent: Agent, context: ToolContext) -> str:
    agent.session_state["count"] = agent.session_state.get("count", 0) + 1
    return f"{executed('count', context)}:{agent.session_state['count']}"


def hoard(agent: Agent, context: ToolContext) -> str:
    agent.session_state["hoard"] = HOARD
    return executed("hoard", context)


def weigh(agent: Agent, context: ToolContext) -> str:
    return f"{executed('weigh', context)}:{'whole' if agent.session_state.get('hoard') == HOARD else 'damaged'}"


def export(context: ToolContext) -> list:
    return [executed("export", context), File(content=b"a,b", filename="a.csv")]


def lengthy(context: ToolContext) -> str:
    return f"{executed('lengthy', context)}:{'x' * LONGEST_REQUEST}"


def listen(context: ToolContext) -> str:
    """Only today's code can run it."""
    asked = context.step("ask", executed, "listen", context)
    return f"{asked}:{context.wait_for(context.root_run_id)}"


TOOLS = [
    quick("work"),
    quick("on_old", queue="old"),
    quick("on_new", queue="new"),
    quick("confirm", requires_confirmation=True),
    quick("external", external_execution=True),
    quick("rated", rate_limit="1/hour"),
    held("hold"),
    held("once", at_most_once=True),
    held("scarce", max_concurrency=1),
    flaky,
    fill,
    count,
    hoard,
    weigh,
    export,
    lengthy,
    listen,
]


def follow_plan(request):
    if sum(len(message.text) for message in request.messages) > LONGEST_REQUEST:
        raise ContextLengthError("That is too long.", 400)
    messages = [message for message in request.messages if not message.from_history]
    run_id, plan = re.search(r"\[(\S+) (.*?)\]", next(m.text for m in messages if m.role == "user")).groups()
    rounds = [part.split() for part in plan.split("/") if part]
    replies = sum(message.role == "assistant" for message in messages)
    if replies < len(rounds):
        return [as_call(run_id, word) for word in rounds[replies]]
    answer = " ".join(message.text.strip() for message in messages if message.role == "tool") or "nothing"
    if release.NAME == "new" and "reasoning" in run_id:
        return agent_core.Reply(answer, reasoning="That is all.")
    return answer


def as_call(run_id, word):
    if word.startswith("member:"):
        task = f"[{run_id} {word.removeprefix('member:').replace(',', ' / ')}]"
        return call("transfer_task_to_member", task_description=task, expected_output="All")
    if word == "break":  # the model fails until the run is let go, and then calls `work`
        if not is_let_go(run_id):
            raise ModelProviderError("The model is broken.")
        return call("work")
    return call(word)


def planner(name, **options):
    priced = {"price": agent_core.Price(1, 1)} if release.NAME == "new" else {}
    member = Agent(name="member", model=ScriptedModel(follow_plan, **priced), tools=TOOLS, **options)
    return Agent(name=name, model=ScriptedModel(follow_plan, **priced), tools=TOOLS, team=[member], **options)


def take_notes(request):
    return call("add_memory", memory="Likes tea") if request.tools else {"summary": "About tea", "topics": ["tea"]}


def recite(request):
    """Says what the model was sent."""
    images = [image.content.hex() for message in request.messages for image in message.images or ()]
    return " ".join([*(message.text for message in request.messages if message.role != "assistant"), *images])


def chat(name, **options):
    remembering = {"enable_user_memories": True, "enable_session_summaries": True, "add_history_to_messages": True}
    memory = Memory(model=ScriptedModel(take_notes))
    return Agent(name=name, model=ScriptedModel(recite), memory=memory, **remembering, **options)


# Every worker serves the default queue, and the queue that is named after its release.
anywhere, chat_anywhere = planner("anywhere"), chat("chat")
old, chat_old = planner("old", queue="old"), chat("chat_old", queue="old")
new, chat_new = planner("new", queue="new"), chat("chat_new", queue="new")
