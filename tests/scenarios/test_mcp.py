"""An MCP server that is down when a step needs its list of tools. `tests/mcp` has the real servers."""

import pytest

from agent_core import Toolkit
from agent_core.errors import MCPServerError
from agent_core.run import retry
from agent_core.testing import call
from tests.scenarios.scripts import add, make


class Remote(Toolkit):
    """Fails the next `outages` listings, as `MCPTools` does in a process that has no list yet."""

    def __init__(self, outages=0, retryable=True):
        super().__init__(tools=[add])
        self.outages, self.retryable = outages, retryable

    @property
    def _is_listed(self):
        return not self.outages

    @property
    def functions(self):
        if self.outages:
            self.outages -= 1
            error = MCPServerError("Can't connect", retryable=self.retryable)
            error.max_retries = 1
            raise error
        return super().functions


@pytest.fixture(autouse=True)
def short_quick_retries(monkeypatch):
    monkeypatch.setattr(retry, "_QUICK_DELAY", 0.001)


def test_a_server_that_is_down_gets_quick_retries_within_each_of_the_agents(drive):
    agent = make(call("add", a=1, b=2), "Three", tools=[Remote(3)], retries=1, delay_between_retries=0.002)
    streamed = drive.stream(agent)
    retries = [(event.attempt, event.delay, event.cause) for event in streamed.of("RunRetrying")]
    assert retries == [(2, 0.001, "Can't connect"), (3, 0.002, "Can't connect"), (4, 0.001, "Can't connect")]
    assert (streamed.text, streamed.response.tools[0].result) == ("Three", "3")


@pytest.mark.parametrize(("retryable", "listings"), [(True, 2), (False, 1)])
def test_a_server_that_stays_down_fails_the_run(drive, retryable, listings):
    streamed = drive.stream(make("Hi", tools=[remote := Remote(9, retryable)]))
    assert (type(streamed.error), 9 - remote.outages) == (MCPServerError, listings)


def test_a_later_step_that_finds_the_server_down_is_retried_too(drive):
    def lose_the_list() -> str:
        remote.outages = 1
        return "Lost"

    def first_reply(request):
        lose_the_list()
        return call("lose_the_list")

    remote = Remote()
    streamed = drive.stream(agent := make(first_reply, "Done", tools=[remote, lose_the_list]))
    assert streamed.kinds[1:5] == ["ToolCallStarted", "RunRetrying", "ToolCallCompleted", "RunRetrying"]
    assert (streamed.text, [request.attempt for request in agent.model.requests]) == ("Done", [1, 1])
