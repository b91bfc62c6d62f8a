"""One worker and one gateway serve a whole file of tests. Each test is a tenant of its own."""

from types import SimpleNamespace

import httpx
import pytest
from playwright.sync_api import expect

from agent_workers import Client
from agent_workers.settings import Settings
from agent_workers.testing import embedded
from agent_workers.transport.embedded_redis import fake_redis
from agent_workers.ui.app import create_app
from tests.support.gateway import NO_TLS
from tests.ui.agents import AGENTS, released
from tests.ui.support import WIDTHS, chromium, serving

expect.set_options(timeout=60_000)

KEYS = {f"tenant{number}": f"key-of-tenant-{number}" for number in range(100)}


@pytest.fixture(scope="module")
def agents():
    """A file of tests may override this, to bring agents of its own."""
    return AGENTS


@pytest.fixture(scope="module")
def site(postgres, agents):
    with postgres.scratch_database(migrated=True) as database_url, fake_redis() as redis_url:
        urls = {"database_url": database_url, "redis_url": redis_url}
        settings = Settings(_env_file=None, api_keys=KEYS, **urls)
        with embedded(agents, **urls), serving(create_app(settings)) as url:
            yield SimpleNamespace(url=url, urls=urls, settings=settings, unused=list(KEYS.items()))


@pytest.fixture
def tenant(site):
    name, key = site.unused.pop()
    released[name].clear()
    yield SimpleNamespace(name=name, key=key, release=released[name].set)
    released[name].set()


@pytest.fixture
def client(site, tenant):
    with Client(**site.urls, tenant=tenant.name) as client:
        yield client


@pytest.fixture
def http(site, tenant):
    """Signed in."""
    with httpx.Client(base_url=site.url, follow_redirects=True, trust_env=False, timeout=60, **NO_TLS) as http:
        http.post("/ui/sign-in", data={"key": tenant.key}).raise_for_status()
        yield http


@pytest.fixture(scope="module")
def context(site):
    """Shared, since Chromium takes a second to open one. Each test gets a new page and new cookies."""
    with chromium() as browser, browser.new_context(base_url=site.url) as context:
        context.set_default_timeout(60_000)
        context.new_page()  # It keeps the window open between tests.
        yield context


@pytest.fixture
def page(context, tenant):
    """Signed in. A script's error, or anything that the policy had to block, fails the test."""
    faults = []
    context.clear_cookies()
    context.set_offline(False)
    context.request.post("/ui/sign-in", form={"key": tenant.key})
    with context.new_page() as page:
        page.on("pageerror", faults.append)
        page.on("console", lambda message: "Content Security Policy" in message.text and faults.append(message.text))
        yield page
    assert faults == []


@pytest.fixture(params=WIDTHS)
def sized_page(page, request):
    """The page at a desktop's width and at a phone's. Where the test leaves it, it must not scroll sideways."""
    page.set_viewport_size({"width": WIDTHS[request.param], "height": 800})
    yield page
    assert page.evaluate("document.documentElement.scrollWidth") <= WIDTHS[request.param]
