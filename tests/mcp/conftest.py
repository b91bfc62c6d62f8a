from contextlib import ExitStack, closing

import pytest

from agent_core import MCPTools
from tests.mcp.support import COMMAND, HttpServer


@pytest.fixture(scope="session")
def http_server():
    with HttpServer() as server:
        yield server


@pytest.fixture(scope="session", params=["stdio", "http"])
def tools(request):
    """Shared by many tests: one that harms its server uses `connect`."""
    where = {"command": COMMAND} if request.param == "stdio" else {"url": request.getfixturevalue("http_server").url}
    with closing(MCPTools(**where)) as toolkit:
        yield toolkit


@pytest.fixture
def connect():
    with ExitStack() as stack:
        yield lambda *args, **options: stack.enter_context(closing(MCPTools(*args, **options)))
