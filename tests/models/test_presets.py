"""The presets, and the models that a "provider:id" names."""

import re
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest

import agent_core
from agent_core import (
    Agent,
    AuthenticationError,
    Claude,
    Compaction,
    Gemini,
    Groq,
    Memory,
    Message,
    MistralChat,
    Ollama,
    OpenAIChat,
    OpenAILike,
    OpenAIResponses,
    Together,
    vLLM,
)
from agent_core.definition.models import models_of
from agent_core.models.assembly import read_usage
from agent_core.models.by_name import default_model
from agent_core.models.catalogue import has_price
from agent_core.models.presets import PRESETS
from agent_core.values.limits import Limits
from agent_workers.errors import SetupError
from agent_workers.registry import Registry
from tests.models.imitations import Say
from tests.models.kinds import ALL, model_on, name_of
from tests.models.wire import ask, call, request

MANUAL = (Path(__file__).parents[2] / "docs" / "models.md").read_text()


@pytest.fixture(autouse=True)
def keys(monkeypatch):
    """Every provider's variable is set, and holds its own name."""
    for name in {name for kind in ALL for name in kind._key_variables} | {"OPENAI_ORG_ID", "OPENAI_PROJECT_ID"}:
        monkeypatch.setenv(name, name)
    for name in ("OLLAMA_HOST", "VLLM_BASE_URL", "ANTHROPIC_BASE_URL", "GOOGLE_GEMINI_BASE_URL", "OPENAI_BASE_URL"):
        monkeypatch.delenv(name, raising=False)


@pytest.mark.parametrize("kind", PRESETS, ids=name_of)
def test_a_preset_has_the_address_and_key_in_the_manual_and_never_another_providers(server, monkeypatch, kind):
    monkeypatch.setenv("OPENAI_BASE_URL", server.url)
    name, variable, address = re.search(rf"\| `{kind.__name__}` \| `(\S+)` \| `(\w+)` \| `(\S+)`", MANUAL).groups()
    named = Agent(model=f"{name}:some/id:8b").model
    assert (type(named), named.id, named.endpoint) == (getattr(agent_core, kind.__name__), "some/id:8b", address)

    ask(model := model_on(server, kind, api_key=None))
    assert re.findall(r"[A-Z]+_[A-Z_]+", str(server.requests[0].headers)) == [variable]
    monkeypatch.delenv(variable)
    if "localhost" in address:
        ask(model)
        assert server.requests[1].headers["Authorization"] is None
    else:
        with pytest.raises(AuthenticationError, match=f"Set {variable}, or pass {kind.__name__}"):
            ask(model)


def test_a_preset_has_a_priced_id_of_its_own_or_asks_for_one(monkeypatch):
    monkeypatch.setenv("AGENT_CORE_MODEL", "gpt-6.2-sol")
    with pytest.raises(TypeError, match="Together needs the id of a model"):
        Together()
    with_ids = [kind() for kind in PRESETS if kind._usual_id and "localhost" not in kind._usual_address]
    assert [model for model in [*with_ids, Claude(), Gemini()] if not has_price(model)] == []
    assert Groq().id == "openai/gpt-oss-120b"


def test_a_preset_stays_at_its_address_whatever_a_subclass_does():
    @dataclass(kw_only=True)
    class Ours(Groq):
        def __post_init__(self):
            self.temperature = 0

    assert Ours().endpoint == "https://api.groq.com/openai/v1"


def test_a_model_on_your_own_server_does_not_have_its_makers_price():
    assert (has_price(Ollama("deepseek-chat")), has_price(Groq(base_url="http://proxy/v1"))) == (False, True)


@pytest.mark.parametrize(
    ("host", "address"),
    [
        ("gpu", "http://gpu:11434/v1"),
        ("0.0.0.0:9000", "http://0.0.0.0:9000/v1"),
        ("https://gpu.example/", "https://gpu.example/v1"),
        ("http://gpu/ollama/v1", "http://gpu/ollama/v1"),
    ],
)
def test_ollamas_host_is_read_as_ollama_reads_it(monkeypatch, host, address):
    assert Ollama("qwen3", host=host).endpoint == address
    monkeypatch.setenv("OLLAMA_HOST", host)
    assert (Ollama("qwen3").endpoint, vLLM("qwen3").endpoint) == (address, "http://localhost:8000/v1")


def test_a_subclass_keeps_its_row_and_mistral_gets_the_seed_under_its_own_name(server):
    class Ours(MistralChat):
        pass

    assert (Ours().endpoint, Ours().provider) == ("https://api.mistral.ai/v1", "Mistral")
    ask(model_on(server, MistralChat, random_seed=7))
    assert (server.sent["random_seed"], "seed" in server.sent) == (7, False)


def test_geminis_compatible_address_gets_a_stand_in_for_the_signature_of_another_models_call():
    calls = [call("f", "{}", id="a", type="function"), call("f", "{}", id="b", type="function")]
    model = OpenAILike(id="gemini-3.8-flash", base_url="https://generativelanguage.googleapis.com/v1beta/openai")
    first, second = model._body(request(Message(role="assistant", tool_calls=calls)))["messages"][0]["tool_calls"]
    assert first["extra_content"] == {"google": {"thought_signature": "skip_thought_signature_validator"}}
    assert second == calls[1]


@pytest.mark.parametrize(
    "counts",
    [
        {"input_tokens": 100},
        {"prompt_tokens": 100},
        {"prompt_tokens": 1000},
        {"input_tokens": 1000, "input_tokens_details": {"cached_tokens": 600}},
    ],
)
def test_the_input_includes_the_cache_however_a_gateway_to_claude_counts_it(counts):
    usage = read_usage(counts | {"cache_read_input_tokens": 600, "cache_creation_input_tokens": 300})
    assert (usage.input_tokens, usage.cached_tokens, usage.cache_write_tokens) == (1000, 600, 300)


def test_a_name_works_wherever_a_model_does():
    agent = Agent(
        model="anthropic:claude-opus-5-6",
        fallback_models=["Google: gemini-3.8-flash", OpenAIChat(id="own")],
        reasoning_model="openai:gpt-6.2-sol",
        parser_model="openai-chat:ft:gpt-4o:acme",
        memory=Memory(model="mistral:mistral-small-latest"),
        compaction=Compaction(model="ollama:qwen3:8b"),
    )
    assert [(type(each), each.id) for each in models_of(agent)] == [
        (Claude, "claude-opus-5-6"),
        (Gemini, "gemini-3.8-flash"),
        (OpenAIChat, "own"),
        (OpenAIResponses, "gpt-6.2-sol"),
        (OpenAIChat, "ft:gpt-4o:acme"),
        (MistralChat, "mistral-small-latest"),
        (Ollama, "qwen3:8b"),
    ]
    assert (type(agent.model), type(agent.deep_copy(update={"model": "groq:x"}).model)) == (Claude, Groq)


def test_a_name_that_is_assigned_later_runs_under_every_driver(drive, server, monkeypatch):
    monkeypatch.setenv("ANTHROPIC_BASE_URL", server.root)
    monkeypatch.setenv("OPENAI_BASE_URL", server.url)
    server.says("key", Say("Hello."))
    agent = Agent(name="Ada")
    agent.model, agent.fallback_models = "anthropic:claude-opus-5-6", ["openai:local"]
    assert drive(agent).model == "local"
    assert [each.path for each in server.requests] == ["/v1/messages", "/v1/chat/completions"]


@pytest.mark.parametrize(
    ("name", "words"),
    [("gpt-4o", '"provider:id"'), ("groq:", '"provider:id"'), ("grok:x", "no provider that we know.*groq")],
)
def test_a_bad_name_is_refused_when_the_agent_is_made(name, words):
    with pytest.raises(ValueError, match=f"Agent's parser_model .*{words}"):
        Agent(parser_model=name)


@pytest.mark.parametrize(
    ("chosen", "kind", "model_id"),
    [("anthropic:x", Claude, "x"), ("qwen3:8b", OpenAIChat, "qwen3:8b"), ("Mistral:7b", OpenAIChat, "Mistral:7b")],
)
def test_the_default_model_may_be_a_name_unless_that_is_an_id_at_your_server(monkeypatch, chosen, kind, model_id):
    monkeypatch.setenv("OPENAI_BASE_URL", "http://localhost:11434/v1")
    monkeypatch.setenv("AGENT_CORE_MODEL", chosen)
    assert (type(default_model()), default_model().id) == (kind, model_id)


def test_openais_classes_take_the_id_from_a_default_model_that_is_a_name(monkeypatch):
    monkeypatch.setenv("AGENT_CORE_MODEL", "openai:ft:gpt-4o:acme")
    assert OpenAIChat().id == OpenAIResponses().id == "ft:gpt-4o:acme"


@pytest.mark.parametrize(("name", "module"), [("anthropic", "anthropic"), ("gemini", "google.genai")])
def test_a_missing_extra_gives_the_command_that_installs_it(monkeypatch, name, module):
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(ModuleNotFoundError, match=re.escape(f"pip install '.[{name}]'")):
        Agent(model=f"{name}:some-id")
    monkeypatch.setenv("AGENT_CORE_MODEL", f"{name}:some-id")
    with pytest.raises(SetupError, match=f"Agent 'Ada': {module} is not installed"):
        Registry([Agent(name="Ada")], Limits()).check_models()


def test_making_a_model_loads_no_sdk():
    program = """if True:
        import sys, agent_core
        agent_core.Agent(model="anthropic:x", fallback_models=["google:y", "groq:z"])
        assert not {"anthropic", "google.genai", "openai"} & sys.modules.keys()
    """
    subprocess.run([sys.executable, "-c", program], check=True)
