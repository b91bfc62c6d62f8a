"""What agent_core/models/aiohttp_client.py assumes of `httpx2.AsyncClient`."""

import asyncio

import aiohttp
import openai
import pytest

from agent_core import OpenAIChat
from tests.models.wire import Wire, ask, completion, request


def test_requests_go_through_aiohttp_with_only_the_connecting_timed(monkeypatch):
    timeouts, send = [], aiohttp.ClientSession.request

    def noting(session, *arguments, **options):
        timeouts.append((options["timeout"].sock_connect, options["timeout"].sock_read, session.connector.limit))
        return send(session, *arguments, **options)

    monkeypatch.setattr(aiohttp.ClientSession, "request", noting)
    with Wire() as wire:
        asyncio.run(OpenAIChat(base_url=wire.url, api_key="key").respond(request()))
    assert timeouts == [(10, None, 0)], (
        "httpx2 no longer gets its transport from `_init_transport`. Adapt agent_core/models/aiohttp_client.py."
    )


@pytest.mark.parametrize("is_proxied", [False, True])
def test_a_cookie_that_answers_one_key_is_not_sent_with_another(monkeypatch, is_proxied):
    with Wire() as wire:
        wire.script(answer := completion(content="Hi"))
        answer.headers["Set-Cookie"] = "account=acme"
        address = wire.url.replace("127.0.0.1", "localhost")  # aiohttp takes no cookie from a bare IP address
        monkeypatch.setenv("http_proxy", wire.url.removesuffix("/v1") if is_proxied else "")
        monkeypatch.setenv("no_proxy", "")

        async def ask_twice():
            for key in ("acme", "birch"):
                await OpenAIChat(base_url=address, api_key=key).respond(request())

        asyncio.run(ask_twice())
    seen = [(each.path.startswith("http:"), each.headers["Cookie"]) for each in wire.requests]
    assert seen == [(is_proxied, None)] * 2, (
        "httpx2 no longer makes its transports as it did. Adapt agent_core/models/aiohttp_client.py."
    )


def test_a_proxy_is_reached_through_aiohttp_and_gets_its_password(monkeypatch):
    proxies, send = [], aiohttp.ClientSession.request

    def noting(session, *arguments, **options):
        proxies.append(options["proxy"])
        return send(session, *arguments, **options)

    monkeypatch.setattr(aiohttp.ClientSession, "request", noting)
    with Wire() as wire:
        proxy = wire.url.removesuffix("/v1")
        monkeypatch.setenv("http_proxy", proxy.replace("://", "://ann:secret@"))
        monkeypatch.setenv("no_proxy", "")
        asyncio.run(OpenAIChat(base_url=wire.url, api_key="key").respond(request()))
    assert proxies == [proxy], "httpx2 no longer calls `_init_proxy_transport`."
    assert wire.requests[0].headers["Proxy-Authorization"] == "Basic YW5uOnNlY3JldA=="


def test_the_client_adds_no_header_of_its_own(monkeypatch):
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", "X-For-OpenAI: only")
    with Wire() as wire:
        ask(OpenAIChat(base_url=wire.url, api_key="key", default_headers={"ACCEPT": "*/*"}))
    sent = sorted((name.lower(), value) for name, value in wire.requests[0].headers.items())
    assert [header for header in sent if header[0] not in ("host", "content-length")] == [
        ("accept", "*/*"),
        ("accept-encoding", "gzip, deflate"),
        ("authorization", "Bearer key"),
        ("content-type", "application/json"),
        ("user-agent", f"_Client/Python {openai.__version__}"),
    ], "Every provider gets these headers. Keep any new one out in `_post` in agent_core/models/exchange.py."
