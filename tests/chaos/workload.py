"""A team that does what its message plans, so that the right answer of every run is known beforehand.

`[r7 work pay / ask]` is run r7: one reply that calls `work` and `pay`, one that calls `ask`, then an answer made of
all results. Each call has a name, such as r7.0.1, under which it reports every execution outside the ledger.
"""

import re
from collections import Counter

from agent_core import Agent, ToolContext, tool
from agent_core.run.calls import OUTCOME_UNKNOWN
from agent_core.testing import ScriptedModel, call

HANDOFFS = {"team": "work pay", "team_ask": "ask work", "deep": "team / team_ask"}
"""Words that hand a plan to the next agent down."""

PLANS = (
    "",
    "work",
    "work work / pay",
    "pay count",
    "count / flaky",
    "scarce scarce",
    "ask work",
    "team",
    "team team_ask / count",
    "deep work",
)

TENANTS = ("alice", "bruno")
"""The name of a run starts with its tenant's, as in alice-r7, and so every text carries that mark."""


def marks_in(text):
    return {tenant for tenant in TENANTS if f"{tenant}-" in text}


def build(report, seconds_per_word=0, wrap_model=lambda respond: respond):
    """The leader. `report(kind, name, attempt)` is called for every execution of a tool or a model."""

    def executed(kind, name, context):
        report(kind, name, context.attempt)
        return f"{name}#{context.attempt}"

    def work(name: str, context: ToolContext) -> str:
        return executed("work", name, context)

    @tool(at_most_once=True)
    def pay(name: str, context: ToolContext) -> str:
        executed("pay", name, context)
        return "paid"

    @tool(requires_confirmation=True)
    def ask(name: str, context: ToolContext) -> str:
        return executed("ask", name, context)

    @tool(max_concurrency=3)
    def scarce(name: str, context: ToolContext) -> str:
        return executed("scarce", name, context)

    @tool(retries=1, delay_between_retries=0.1)
    def flaky(name: str, context: ToolContext) -> str:
        result = executed("flaky", name, context)
        if context.attempt == 1:
            raise OSError("Try again.")
        return result

    def count(name: str, agent: Agent, context: ToolContext) -> str:
        agent.session_state["counted"] = [*agent.session_state.get("counted", ()), name]
        return executed("count", name, context)

    def respond(request):
        messages = [message for message in request.messages if not message.from_history]
        name, plan = re.search(r"\[(\S+) (.*?)\]", next(m.text for m in messages if m.role == "user")).groups()
        replies = sum(message.role == "assistant" for message in messages)
        report("model", f"{name}.{replies}", 0)
        if replies < len(rounds := _rounds(name, plan)):
            return [_call(word, call_name) for word, call_name in rounds[replies]]
        results = [message.text.strip() for message in messages if message.role == "tool"]
        return _answer(name, ["paid" if result == OUTCOME_UNKNOWN else result for result in results])

    def agent(name, *team):
        model = ScriptedModel(wrap_model(respond), seconds_per_word=seconds_per_word)
        tools = [work, pay, ask, scarce, flaky, count]
        return Agent(name=name, model=model, tools=tools, team=list(team) or None, add_history_to_messages=True)

    return agent("leader", agent("helper", agent("helper")))


def message(name, plan):
    return f"[{name} {plan}]"


def right_answer(name, plan):
    """Without the attempts, which `faults_in` looks at."""
    calls = [each for calls in _rounds(name, plan) for each in calls]
    results = [
        right_answer(call_name, HANDOFFS[word]) if word in HANDOFFS else "paid" if word == "pay" else call_name
        for word, call_name in calls
    ]
    return _answer(name, results)


def counts(name, plan):
    """What the run adds to its session's state."""
    return [call_name for calls in _rounds(name, plan) for word, call_name in calls if word == "count"]


def confirmed(response):
    return [each.model_copy(update={"confirmed": True}) for each in response.tools if each.is_paused]


def faults_in(executions, journal):
    """What one run's reported executions and its tree's journal show to have repeated."""
    entries = Counter((entry.run, entry.effect) for entry in journal if entry.effect is not None)
    yield from (f"effect {effect} was committed {times} times" for (_, effect), times in entries.items() if times > 1)
    payments = Counter(name for kind, name, _ in executions if kind == "pay")
    yield from (f"at_most_once call {name} ran {times} times" for name, times in payments.items() if times > 1)
    for kind in ("model", "tool"):
        ran = sum((each[0] == "model") == (kind == "model") for each in executions)
        if ran > (claimed := sum(entry.attempt for entry in journal if entry.kind == kind)):
            yield f"{ran} {kind} calls were made under {claimed} claims"


def faults_in_answer(name, plan, answer, executions, journal):
    """For a completed run."""
    if re.sub(r"#\d+", "", answer) != right_answer(name, plan):
        yield f"answered {answer!r}"
    kept = dict(re.findall(r"(\S+)#(\d+)", answer))
    for kind, call_name, attempt in executions:
        if kind != "model" and attempt > int(kept.get(call_name, attempt)):
            yield f"{call_name} ran again after attempt {kept[call_name]} was committed"
    replies = sum(entry.kind == "model" and entry.status == "completed" for entry in journal)
    if replies != (needed := _replies_in(plan)):
        yield f"{replies} replies were committed, not {needed}"


def _replies_in(plan):
    return 1 + len(_rounds("", plan)) + sum(_replies_in(HANDOFFS[word]) for word in plan.split() if word in HANDOFFS)


def _rounds(name, plan):
    rounds = [part.split() for part in plan.split("/") if part]
    return [[(word, f"{name}.{i}.{j}") for j, word in enumerate(words)] for i, words in enumerate(rounds)]


def _call(word, name):
    if word in HANDOFFS:
        return call("transfer_task_to_helper", task_description=message(name, HANDOFFS[word]), expected_output="All")
    return call(word, name=name)


def _answer(name, results):
    return " ".join([f"Run {name} got (", *results, ") and that is all."])
