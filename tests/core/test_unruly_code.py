"""What user code can't do to a program that runs its agents in one process."""

import asyncio
import signal
import socket
import subprocess
import sys
import textwrap
import threading

import pytest

from agent_core import tool
from agent_core.testing import call
from tests.scenarios.scripts import make, sent
from tests.support.drivers import PATIENCE

FORKING = """
    import asyncio, atexit, multiprocessing, os, signal, sys, time

    from agent_core import Agent
    from agent_core.testing import ScriptedModel, call

    def give_up() -> str:
        with multiprocessing.get_context("fork").Pool(2) as pool:  # leaving it sends the children SIGTERM
            pool.apply_async(time.sleep, [1000])
        return "Gave up"

    def fork() -> None:
        print("before the fork")
        if child := os.fork():
            os.waitpid(child, 0)
        else:
            print("in the child, wakeup fd", signal.set_wakeup_fd(-1))

    async def main():
        asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, print, "stopping")
        agent = Agent(model=ScriptedModel(call("give_up"), call("fork"), "Done"), tools=[give_up, fork])
        print((await agent.arun("Hi")).content)
        if os.fork() == 0:
            os._exit(callable(signal.getsignal(signal.SIGTERM)))
        print("the program's own child has its handler:", bool(os.wait()[1]))

    atexit.register(print, "at exit")
    asyncio.run(main())
"""


def test_a_tools_children_leave_the_programs_signals_output_and_exit_functions_alone():
    command = [sys.executable, "-c", textwrap.dedent(FORKING)]
    assert subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE).stdout.splitlines() == [
        "before the fork",
        "in the child, wakeup fd -1",
        "Done",
        "the program's own child has its handler: True",
        "at exit",
    ]


class Terminated(BaseException):
    pass


@pytest.mark.parametrize("kind", [SystemExit, Terminated])
def test_a_signal_handler_that_stops_the_program_is_not_taken_for_the_tool(kind):
    def stop(*_):
        raise kind(7)

    def get_signalled() -> None:
        signal.raise_signal(signal.SIGUSR1)

    agent = make(call("get_signalled"), "Unreached", tools=[get_signalled])
    handler = signal.signal(signal.SIGUSR1, stop)
    try:
        with pytest.raises(kind, match="7"):
            agent.run("Hi")
    finally:
        signal.signal(signal.SIGUSR1, handler)
    assert agent.run_response.is_cancelled


def test_threads_that_coroutines_leave_hanging_hold_up_no_later_call():
    released = threading.Event()

    @tool(timeout=0.01)
    async def hang() -> None:
        await asyncio.to_thread(released.wait)

    async def look_up() -> int:
        return len(await asyncio.get_running_loop().getaddrinfo("127.0.0.1", 80, type=socket.SOCK_STREAM))

    more_than_asyncio_has = [call("hang")] * 33
    agent = make(more_than_asyncio_has, call("look_up"), "Done", tools=[hang, look_up], run_timeout=PATIENCE)
    try:
        assert agent.run("Hi").tools[-1].result == "1"
    finally:
        released.set()


def test_a_task_of_a_tool_that_exits_does_not_stop_the_shared_loop():
    async def leave():
        sys.exit(2)

    async def delegate() -> None:
        await asyncio.create_task(leave())

    agent = make(call("delegate"), "Sorry", tools=[delegate], run_timeout=PATIENCE)
    assert agent.run("Hi").content == "Sorry"
    assert "SystemExit(2)" in sent(agent).results[0]
