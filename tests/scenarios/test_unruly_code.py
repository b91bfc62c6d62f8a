"""User code that raises what isn't an `Exception`, or that forks."""

import asyncio
import os
import signal
import sys

import pytest

from agent_core import tool
from agent_core.errors import RunFailed
from agent_core.testing import call
from tests.scenarios.scripts import make, sent

pytestmark = pytest.mark.filterwarnings("ignore:.*fork.*may lead to deadlocks:DeprecationWarning")


class Panic(BaseException):
    """As PyO3 raises for a panic in Rust."""


def raising(error, calls, *, is_async):
    def sync_code() -> str:
        calls.append(error)
        raise error

    async def async_code() -> str:
        return sync_code()

    return async_code if is_async else sync_code


def fine() -> str:
    return "fine"


async def passes_on(name, proceed, arguments):
    return await proceed(**arguments)


@pytest.mark.parametrize("error", [Panic("boom"), GeneratorExit(), BaseExceptionGroup("all", [KeyboardInterrupt()])])
def test_a_base_exception_from_a_tool_or_hook_is_a_tool_error_once(drive, error):
    calls = []
    sync_code, async_code = (raising(error, calls, is_async=each) for each in (False, True))
    ways = [
        (sync_code, {}),
        (async_code, {}),
        (sync_code, {"timeout": 60}),
        (sync_code, {"tool_hooks": [passes_on]}),
        (fine, {"pre_hook": sync_code}),
        (fine, {"post_hook": async_code}),
    ]
    tools = [tool(name=f"way{n}", retries=2, **options)(code) for n, (code, options) in enumerate(ways)]
    response = drive(make([call(each.name) for each in tools], "Sorry", tools=tools))
    assert (response.content, len(calls)) == ("Sorry", len(ways))
    assert [each for each in response.tools if not (each.tool_call_error and type(error).__name__ in each.result)] == []


def test_a_keyboard_interrupt_that_is_not_ctrl_c_is_a_tool_error(drive):
    in_a_thread = tool(timeout=60)(raising(KeyboardInterrupt(), [], is_async=False))
    on_a_loop = raising(KeyboardInterrupt(), [], is_async=True)
    agent = make([call("sync_code"), call("async_code")], "Sorry", tools=[in_a_thread, on_a_loop])
    assert drive(agent).content == "Sorry"
    assert ["KeyboardInterrupt" in result for result in sent(agent).results] == [True, True]


@pytest.mark.parametrize("is_async", [False, True])
@pytest.mark.parametrize("where", ["context", "instructions", "retriever"])
def test_a_base_exception_from_other_user_code_fails_the_run_once(drive, where, is_async):
    code = raising(Panic("boom"), calls := [], is_async=is_async)
    options = {"context": {"context": {"key": code}}, "retriever": {"retriever": code, "add_references": True}}
    with pytest.raises((RunFailed, RuntimeError), match=r"Panic.*boom"):
        drive(make("Unreached", **options.get(where, {where: code})))
    assert len(calls) == 1


@pytest.mark.parametrize("error", [Panic("boom"), SystemExit(1), asyncio.CancelledError()], ids=repr)
def test_a_base_exception_from_a_model_fails_the_run_once(drive, error):
    def reply(request):
        raise error

    agent = make(reply, retries=2)
    assert type(error).__name__ in drive.stream(agent).of("RunError")[0].content
    assert len(agent.model.requests) == 1


def exit_code(child):
    return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])


ENDINGS = {
    "returns": (lambda: "from the child", 0),
    "exits": (lambda: sys.exit(3), 3),
    "exits with text": (lambda: sys.exit("Oh no"), 1),
    "raises": (lambda: 1 / 0, 1),
    "is terminated": (lambda: signal.raise_signal(signal.SIGTERM), -signal.SIGTERM),
}


def test_a_child_that_a_tool_forks_ends_with_the_tool(drive, tmp_path):
    def note(name, proceed, arguments):
        try:
            return proceed(**arguments)
        finally:
            (tmp_path / f"went on in {os.getpid()}").touch()

    @tool(tool_hooks=[note])
    def fork(ending: str) -> str:
        return exit_code(child) if (child := os.fork()) else ENDINGS[ending][0]()

    async def fork_on_a_loop(ending: str) -> str:
        if child := os.fork():
            return exit_code(child)
        return await asyncio.sleep(0) if ending == "awaits" else ENDINGS[ending][0]()

    codes = [str(code) for _, code in ENDINGS.values()]
    replies = [call(name, ending=ending) for name in ("fork", "fork_on_a_loop") for ending in ENDINGS]
    agent = make(*replies, call("fork_on_a_loop", ending="awaits"), "Done", tools=[fork, fork_on_a_loop])
    handler = signal.signal(signal.SIGTERM, lambda *_: None)
    try:
        assert drive(agent).content == "Done"
    finally:
        signal.signal(signal.SIGTERM, handler)
    assert sent(agent).results == [*codes, *codes, "1"]
    assert [path.name for path in tmp_path.glob("went on *")] == [f"went on in {os.getpid()}"]


def test_so_does_a_child_of_a_prompt_function_or_a_model(drive):
    def fork(*_):
        return f"Ended with {exit_code(child)}" if (child := os.fork()) else sys.exit(4)

    agent = make(fork, instructions=fork)
    assert drive(agent).content == "Ended with 4"
    assert "Ended with 4" in sent(agent).system
