"""A team that does what its message plans, so that the right answer of every run is known beforehand.

`[r7 work pay / ask]` is run r7: one reply that calls `work` and `pay`, one that calls `ask`, then an answer made of
all results. Each call has a name, such as r7.0.1, under which it reports every execution outside the ledger.
The answer ends with the corrections that the model was shown. A call that one of them declined has the attempt 0.
"""

import re
from collections import Counter

from agent_core import Agent, Price, ToolContext, tool
from agent_core.run.calls import OUTCOME_UNKNOWN
from agent_core.run.pauses import OVERTAKEN
from agent_core.testing import ScriptedModel, call
from tests.chaos import waiting_tools

HANDOFFS = {
    "team": "work pay",
    "team_ask": "ask work",
    "deep": "team / team_ask",
    "team_hear": "hear nap",
    "deep_wait": "team_hear check",
    "team_child": "child_ask",
}
"""Words that hand a plan to the next agent down."""

CHILDREN = {"child": ["race"], "child_ask": ["ask nap"], "child_team": ["team_hear"], "spread": ["check", "", "lapse"]}
"""Words that start a child run for each of their plans. `spread` puts a workflow between itself and each."""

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
    "nap work",
    "count_later / count",
    "hear ask",
    "race lapse",
    "team_hear check",
    "deep_wait",
    "child pay",
    "child_team ask",
    "team_child",
    "spread",
)

TENANTS = ("alice", "bruno")
"""The name of a run starts with its tenant's, as in alice-r7, and so every text carries that mark."""
CAPPED = "carla"
"""The tenant of `capped.py`."""

MOST_TOKENS, DOLLARS_A_TOKEN = 1000, 0.00001
"""The most that the chaos run's model counts for a request, and the price of any token."""


def marks_in(text):
    return {tenant for tenant in (*TENANTS, CAPPED) if f"{tenant}-" in text}


def build(report, *, wait_seconds, seconds_per_word=0, wrap_model=lambda respond: respond):
    """The leader and a workflow. `report(kind, name, attempt)` is told of each execution of a tool, step or model."""
    waiting, relay = waiting_tools.build(report, wait_seconds)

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
        task, *corrections = [message.text for message in messages if message.role == "user"]
        name, plan = re.search(r"\[(\S+) (.*?)\]", task).groups()
        replies = sum(message.role == "assistant" for message in messages)
        report("model", f"{name}.{replies}", 0)
        if replies < len(rounds := _rounds(name, plan)):
            return [_call(word, call_name) for word, call_name in rounds[replies]]
        results = [message.text.strip() for message in messages if message.role == "tool"]
        read = [
            {OUTCOME_UNKNOWN: "paid", OVERTAKEN: f"{call_name}#0"}.get(result, result)
            for result, (_, call_name) in zip(results, _calls(name, plan), strict=True)
        ]
        return _answer(name, read, corrections)

    def agent(name, *team):
        price = Price(input=DOLLARS_A_TOKEN * 1e6, output=DOLLARS_A_TOKEN * 1e6)
        model = ScriptedModel(wrap_model(respond), seconds_per_word=seconds_per_word, price=price)
        tools = [work, pay, ask, scarce, flaky, count, *waiting]
        return Agent(name=name, model=model, tools=tools, team=list(team) or None, add_history_to_messages=True)

    return agent("leader", agent("helper", agent("helper"))), relay


def message(name, plan):
    return f"[{name} {plan}]"


def right_answer(name, plan, corrections=()):
    """Without the attempts, which `faults_in` looks at."""
    results = [
        " ".join(right_answer(*run) for run in _runs_of(word, call_name)) or ("paid" if word == "pay" else call_name)
        for word, call_name in _calls(name, plan)
    ]
    return _answer(name, results, corrections)


def counts(name, plan):
    """What the run adds to its session's state."""
    return [call_name for word, call_name in _calls(name, plan) if word.startswith("count")]


def signals(name, plan):
    """The keys that the run's tree waits for. Each signal's value must be its key."""
    return [call_name for word, call_name in _all_calls(name, plan) if word in ("hear", "race")]


def expires(plan):
    """Whether a pause of the run may end by itself."""
    return any(word == "lapse" for word, _ in _all_calls("", plan))


def confirmed(response):
    return [each.model_copy(update={"confirmed": True}) for each in response.tools if each.is_paused]


def faults_in(executions, journal):
    """What one run's reported executions and its tree's journal show to have repeated."""
    entries = Counter((entry.run, entry.effect) for entry in journal if entry.effect is not None)
    yield from (f"effect {effect} was committed {times} times" for (_, effect), times in entries.items() if times > 1)
    payments = Counter(name for kind, name, _ in executions if kind == "pay")
    yield from (f"at_most_once call {name} ran {times} times" for name, times in payments.items() if times > 1)
    stored = Counter(entry.name for entry in journal if entry.kind == "step")
    yield from (f"step {name} was committed {times} times" for name, times in stored.items() if times > 1)
    # A model step that finds a correction waiting is journalled as a measure, though an earlier claim may have called.
    for kind, step_kinds in {"model": ("model", "measure"), "tool": ("tool",)}.items():
        ran = sum((each[0] == "model") == (kind == "model") for each in executions if each[0] != "step")
        if ran > (claimed := sum(entry.attempt for entry in journal if entry.kind in step_kinds)):
            yield f"{ran} {kind} calls were made under {claimed} claims"


def faults_in_answer(name, plan, answer, executions, journal, corrections=()):
    """For a completed run, which has accepted those corrections."""
    if re.sub(r"#\d+", "", answer) != right_answer(name, plan, corrections) or ("#0 " in answer and not corrections):
        yield f"answered {answer!r}"
    kept = dict(re.findall(r"(\S+)#(\d+)", answer))
    for kind, call_name, attempt in executions:
        if kind not in ("model", "entry") and attempt > int(kept.get(call_name, attempt)):
            yield f"{call_name} ran again after attempt {kept[call_name]} was committed"
    replies = sum(entry.kind == "model" and entry.status == "completed" for entry in journal)
    if not (needed := _replies_in(plan)) <= replies <= needed + len(corrections):
        yield f"{replies} replies were committed, not {needed}"


def _replies_in(plan):
    return (
        1 + len(_rounds("", plan)) + sum(_replies_in(below) for word in plan.split() for _, below in _runs_of(word, ""))
    )


def _runs_of(word, name):
    """The name and plan of each member or child that the call starts."""
    if word in HANDOFFS:
        return [(name, HANDOFFS[word])]
    return [(f"{name}.c{index}", plan) for index, plan in enumerate(CHILDREN.get(word, ()))]


def _all_calls(name, plan):
    for each in _calls(name, plan):
        yield each
        for run in _runs_of(*each):
            yield from _all_calls(*run)


def _calls(name, plan):
    return [each for calls in _rounds(name, plan) for each in calls]


def _rounds(name, plan):
    rounds = [part.split() for part in plan.split("/") if part]
    return [[(word, f"{name}.{i}.{j}") for j, word in enumerate(words)] for i, words in enumerate(rounds)]


def _call(word, name):
    if word in HANDOFFS:
        return call("transfer_task_to_helper", task_description=message(name, HANDOFFS[word]), expected_output="All")
    if word in CHILDREN:
        return call(word.partition("_")[0], name=name, messages=[message(*run) for run in _runs_of(word, name)])
    return call(word, name=name)


def _answer(name, results, corrections):
    return " ".join([f"Run {name} got (", *results, ") and that is all.", *corrections])
