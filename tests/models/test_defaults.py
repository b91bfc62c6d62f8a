"""The default model, and the models that the manual and the examples name. Nothing here makes a request."""

import re
from pathlib import Path
from typing import get_args

import pytest
from openai.types.shared import chat_model

from agent_core import Agent, AzureOpenAI, OpenAIChat, OpenAILike, OpenAIResponses
from agent_core.definition.models import models_of
from agent_core.models.catalogue import has_price, window_of
from agent_core.models.names import CURRENT

ROOT = Path(__file__).resolve().parents[2]
LOCAL, OPENAIS = "http://127.0.0.1:1/v1", "https://eu.api.openai.com/v1"


@pytest.fixture(autouse=True)
def no_address(monkeypatch):
    monkeypatch.delenv("OPENAI_BASE_URL", raising=False)


@pytest.mark.parametrize(
    ("chosen", "address", "kind", "model_id"),
    [
        ("", "", OpenAIResponses, "gpt-6.2-sol"),
        (" ", " ", OpenAIResponses, "gpt-6.2-sol"),
        ("gpt-6-luna\n", "", OpenAIResponses, "gpt-6-luna"),
        ("", LOCAL, OpenAIChat, "gpt-4o"),
        ("", OPENAIS, OpenAIChat, "gpt-4o"),
        ("qwen3", LOCAL, OpenAIChat, "qwen3"),
        ("gpt-6-luna", OPENAIS, OpenAIResponses, "gpt-6-luna"),
    ],
)
def test_the_environment_chooses_the_model_of_an_agent_that_names_none(monkeypatch, chosen, address, kind, model_id):
    agent = Agent()
    monkeypatch.setenv("AGENT_CORE_MODEL", chosen)
    monkeypatch.setenv("OPENAI_BASE_URL", address)
    [model] = models_of(agent)
    assert (type(model), model.id, model.endpoint) == (kind, model_id, address.strip() or "https://api.openai.com/v1")


def test_a_model_with_no_id_follows_the_environment_unless_it_has_its_own_address(monkeypatch):
    at_default = [OpenAIResponses(), OpenAIChat(), OpenAILike()]
    others = [OpenAIResponses(base_url=LOCAL), OpenAIChat(base_url=LOCAL), AzureOpenAI(), OpenAIChat(id="gpt-4o")]
    assert [model.id for model in at_default] == ["gpt-6.2-sol", "gpt-4o", "gpt-4o"]
    monkeypatch.setenv("OPENAI_BASE_URL", LOCAL)
    assert {model.id for model in at_default} == {"gpt-4o"}
    monkeypatch.setenv("AGENT_CORE_MODEL", "ours")
    assert ({model.id for model in at_default}, {model.id for model in others}) == ({"ours"}, {"gpt-4o"})


def test_the_openai_models_that_we_name_have_no_shutdown_date_and_have_a_price_and_a_window():
    pages = [ROOT / "README.md", ROOT / "Makefile", *ROOT.glob("docs/*.md"), *ROOT.glob("examples/*.py")]
    pages.remove(ROOT / "docs" / "upgrading.md")  # it says how to keep the default model of 0.1.0
    named = {CURRENT, *(name for page in pages for name in re.findall(r'id="(gpt-\d[^"]*)"', page.read_text()))}
    _, _, shutdowns = Path(chat_model.__file__).read_text().partition("Deprecated values:")
    assert '"gpt-4o"' in shutdowns
    assert {name for name in named if f'"{name}"' in shutdowns or name not in get_args(chat_model.ChatModel)} == set()
    assert all(has_price(OpenAIResponses(name)) and window_of(OpenAIResponses(name)) for name in named)
