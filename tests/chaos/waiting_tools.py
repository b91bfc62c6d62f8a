"""The workload's tools that make steps and wait. Each reports every entry, and every execution of a step."""

from agent_core import Agent, ToolContext, workflow


def build(report, seconds):
    """The tools, and the workflow that `spread` maps over. Each sleep, timeout and expiry takes `seconds`."""

    def step(context, name, value=None):
        return context.step(name, lambda: report("step", name, context.attempt) or value)

    def enter(context, name):
        report("entry", name, context.attempt)
        step(context, f"{name}.first")

    def nap(name: str, context: ToolContext) -> str:
        enter(context, name)
        context.sleep(seconds)
        step(context, f"{name}.last")
        return name

    def count_later(name: str, agent: Agent, context: ToolContext) -> str:
        agent.session_state["counted"] = [*agent.session_state.get("counted", ()), name]
        return nap(name, context)

    def hear(name: str, context: ToolContext) -> str:
        enter(context, name)
        return context.wait_for(name)

    def race(name: str, context: ToolContext) -> str:
        """The signal may come in time or not, but every entry must get the same."""
        enter(context, name)
        try:
            heard = context.wait_for(name, timeout=seconds)
        except TimeoutError:
            heard = "nothing"
        first_heard = step(context, f"{name}.last", heard)
        context.sleep(0)
        return name if heard == first_heard and heard in (name, "nothing") else f"{first_heard}, then {heard}"

    def check(name: str, context: ToolContext) -> str:
        enter(context, name)
        return name if context.confirm(f"{name}?") else f"{name}#0"

    def lapse(name: str, context: ToolContext) -> str:
        """The answer may come in time or not."""
        enter(context, name)
        context.confirm(f"{name}?", expires_after=seconds)
        return name

    def child(name: str, messages: list[str], context: ToolContext) -> str:
        enter(context, name)
        return " ".join(context.run("leader", message).content for message in messages)

    def spread(name: str, messages: list[str], context: ToolContext) -> str:
        enter(context, name)
        return " ".join(each.content for each in context.map("relay", messages, concurrency=2))

    @workflow
    def relay(message: str, context: ToolContext) -> str:
        return child(message[1:].split()[0], [message], context)

    return [nap, count_later, hear, race, check, lapse, child, spread], relay
