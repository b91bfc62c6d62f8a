import pytest

from agent_core.models.openai_chat import OpenAIChat
from tests.models.imitations import Imitation
from tests.models.wire import Wire


@pytest.fixture
def wire(monkeypatch):
    for name in ("OPENAI_API_KEY", "OPENAI_API_VERSION", "AZURE_OPENAI_API_KEY", "AZURE_OPENAI_ENDPOINT"):
        monkeypatch.delenv(name, raising=False)
    with Wire() as server:
        monkeypatch.setenv("OPENAI_BASE_URL", server.url)
        yield server


@pytest.fixture
def model(wire):
    return OpenAIChat(base_url=wire.url, api_key="sk-0123456789")


@pytest.fixture(params=[False, True], ids=["plain", "streamed"])
def streamed(request):
    return request.param


@pytest.fixture
def server():
    with Imitation() as server:
        yield server
