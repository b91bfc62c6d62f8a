from agent_core.testing import call
from tests.scenarios.scripts import make, sent


def run(tool, name, arguments=None, **options):
    """The response of a run whose model calls one tool."""
    return make(call(name, **arguments or {}), "ok", tools=[tool], **options).run("Hi", session_id="s", user_id="ann")


def result(tool, name, **arguments):
    return run(tool, name, arguments).tools[0].result


def request(*tools):
    """What a model is sent for these tools."""
    (agent := make(tools=list(tools))).run("Hi")
    return sent(agent)
