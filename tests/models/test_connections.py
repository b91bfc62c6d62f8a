import asyncio
import gc
import socket
import subprocess
import sys
import weakref
from dataclasses import replace

import pytest

from agent_core import Agent
from agent_core.errors import ModelProviderError
from agent_core.support.concurrency import on_loop
from tests.models.wire import DONE, Wire, ask, delta, finish, plain, request, stream
from tests.support.waiting import wait_until


def test_models_share_a_connection_but_not_a_key(wire, model, streamed, monkeypatch):
    monkeypatch.setattr("agent_core.models.exchange._LINGER", 30)  # a body that ends later costs the connection
    wire.script(stream(delta(content="Hi"), finish(), DONE, gap=0.005))
    for key in ("one", "two"):
        ask(replace(model, api_key=key), streamed=streamed)
    first, second = wire.requests
    assert first.port == second.port
    assert (first.headers["Authorization"], second.headers["Authorization"]) == ("Bearer one", "Bearer two")


def test_text_arrives_before_the_end_and_cancelling_hangs_up(wire, model):
    wire.script(stream(delta(content="He"), then="stall"))

    async def cancel_at_first_text():
        heard = asyncio.Event()
        task = asyncio.create_task(model.respond(request(on_text=lambda _: heard.set())))
        await heard.wait()
        task.cancel()

    on_loop(cancel_at_first_text()).result(30)
    assert wire.hung_up.wait(10)


def test_hundreds_of_requests_are_in_flight_at_once(wire, model):
    wire.script(plain(b"", then="stall"))
    replies = [on_loop(model.respond(request())) for _ in range(150)]
    try:
        assert all(wire.stalls.acquire(timeout=30) for _ in replies)
    finally:
        for reply in replies:
            reply.cancel()


def test_an_error_in_the_callers_callback_is_not_blamed_on_the_provider(wire, model):
    def on_text(text):
        raise TimeoutError("mine")

    with pytest.raises(TimeoutError, match="mine"):
        on_loop(model.respond(request(on_text=on_text))).result(30)


def test_a_server_that_is_down_is_worth_a_retry(model):
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        with pytest.raises(ModelProviderError, match="Connection error") as caught:
            ask(replace(model, base_url=f"http://127.0.0.1:{unheard.getsockname()[1]}"))
    assert (caught.value.status_code, caught.value.retryable) == (502, True)


def test_a_redirect_is_not_followed(wire, model):
    wire.script(plain(b"", 307, {"Location": f"{wire.url}/elsewhere"}))
    with pytest.raises(ModelProviderError, match="307"):
        ask(model)
    assert len(wire.requests) == 1


def test_the_environment_may_name_a_proxy(wire, model, monkeypatch):
    with Wire() as proxy:
        monkeypatch.setenv("http_proxy", proxy.url.removesuffix("/v1"))
        monkeypatch.setenv("no_proxy", "")
        asyncio.run(model.respond(request()))
    assert [each.path for each in proxy.requests] == [f"{wire.url}/chat/completions"]


def test_a_loop_that_ends_takes_its_connections_with_it(wire, model):
    async def use():
        await model.respond(request())
        return weakref.ref(asyncio.get_running_loop())

    loops = [asyncio.run(use()) for _ in range(2)]
    gc.collect()
    assert [loop() for loop in loops] == [None, None]
    assert wire.hung_up.wait(10)


def test_a_kept_connection_lets_go_of_the_run_that_opened_it(wire, model):
    class Watched(Agent):
        pass

    def is_freed():
        gc.collect()
        return not any(type(each) is Watched for each in gc.get_objects())

    Watched(model=model).run("Hi")
    wait_until(is_freed, 10)
    Agent(model=model).run("Hi")
    assert len({each.port for each in wire.requests}) == 1


LIFE_OF_A_PROCESS = """
import asyncio, os, sys
from agent_core.support.concurrency import on_loop
from agent_core.values.messages import Message
from agent_core.models.base import ModelRequest
from agent_core.models.openai_chat import OpenAILike

def respond():
    return OpenAILike(timeout=10).respond(ModelRequest(messages=[Message(role="user", content="Hi")]))

assert "openai" not in sys.modules
on_loop(respond()).result()
if os.fork() == 0:
    on_loop(respond()).result()
    sys.exit()
assert os.wait()[1] == 0
on_loop(respond()).result()

asyncio.run(respond())
for closes in (True, False, True):
    loop = asyncio.new_event_loop()
    loop.run_until_complete(respond())
    if closes:
        loop.close()
"""


def test_a_process_may_fork_change_loops_and_exit_without_a_warning(wire):
    command = [sys.executable, "-W", "ignore:This process", "-c", LIFE_OF_A_PROCESS]
    ended = subprocess.run(command, capture_output=True, text=True, timeout=60)
    assert (ended.returncode, ended.stderr) == (0, "")
    parent, child, parent_again = (each.port for each in wire.requests[:3])
    assert parent == parent_again != child
