"""A worker that the tests of a module share, and a tool that stays at work for as long as a test wants."""

import threading
from concurrent.futures import ThreadPoolExecutor

from agent_core import ToolContext, tool
from agent_workers.ledger import directory
from agent_workers.registry import DEFAULT_QUEUE
from tests.support.waiting import wait_until

PATIENCE = 60


class Rig:
    """Its worker is a thread of this process, so tools may be closures."""

    def __init__(self, node, client):
        self.node, self.process, self.client = node, node.process, client

    def offer(self, agent):
        """As a deploy would: it replaces any agent of the same name."""
        self.node.registry.agents[agent.name] = agent
        directory.register(self.process.ledger, self.node.profiles(), DEFAULT_QUEUE)
        self.client._backend.shared._profiles.clear()

    def withdraw(self, agent):
        del self.node.registry.agents[agent.name]

    def submit(self, agent, message="Hi", **options):
        if self.node.registry.agents.get(agent.name) is not agent:
            self.offer(agent)
        return self.client.submit(agent.name, message, **options)


class Hold:
    """Its tool, `hold`, returns once it is released or its result is no longer wanted."""

    def __init__(self, **options):
        self.calls, self._released = [], threading.Event()

        def hold(context: ToolContext) -> str:
            self.calls.append(context)
            wait_until(lambda: self._released.is_set() or context.cancelled, PATIENCE)
            return "released"

        self.tool = tool(**options)(hold)

    def entered(self, times=1):
        wait_until(lambda: len(self.calls) >= times, PATIENCE, f"{times} calls of the tool")

    def abandoned(self):
        wait_until(lambda: all(context.cancelled for context in self.calls), PATIENCE, "the tool to be told to stop")

    def release(self):
        self._released.set()


def race(count, action):
    """Calls `action(index)` in that many threads at once. Gives what each returned or raised."""
    start = threading.Barrier(count)

    def run(index):
        start.wait(PATIENCE)
        return action(index)

    with ThreadPoolExecutor(count) as pool:
        return [future.exception() or future.result() for future in [pool.submit(run, n) for n in range(count)]]


def steps_of(handle, kind):
    return [step for step in handle.steps() if step.kind == kind]


def statuses(handle, kind):
    return [step.status for step in steps_of(handle, kind)]
