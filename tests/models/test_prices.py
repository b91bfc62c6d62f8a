"""Where a model's price and context window come from."""

import subprocess
import sys
from dataclasses import dataclass

import pytest

from agent_core import Agent, AzureOpenAI, Memory, Model, OpenAIChat, OpenAILike, Price, Reply, Usage
from agent_core.models.assembly import read_usage
from agent_core.models.catalogue import cost_of, window_of
from agent_core.support.amounts import money
from agent_core.testing import ScriptedModel

THOUSAND = Usage(input_tokens=1000)


@pytest.mark.parametrize(
    ("model", "cost", "window"),
    [
        (OpenAIChat(id="gpt-4o"), 0.0025, 128_000),
        (OpenAIChat(id="gpt-4o", base_url="http://127.0.0.1:1/v1"), 0.0025, 128_000),
        (AzureOpenAI(id="gpt-4o", azure_endpoint="http://127.0.0.1:1"), 0.0025, 128_000),
        (OpenAILike(id="claude-sonnet-4-5", base_url="https://api.anthropic.com/v1"), 0.003, 200_000),
        (OpenAIChat(id="gpt-4o", price=Price(1, 1), context_window=500), 0.001, 500),
        (OpenAILike(id="my-own", base_url="http://127.0.0.1:1/v1"), None, None),
    ],
)
def test_what_is_given_wins_over_what_is_listed(model, cost, window):
    assert (cost_of(model, THOUSAND), window_of(model)) == (cost, window)


def test_the_address_says_whose_price_it_is():
    groq = OpenAILike(id="llama-3.3-70b-versatile", base_url="https://api.groq.com/openai/v1")
    at_home = OpenAILike(id=groq.id, base_url="http://127.0.0.1:1/v1")
    assert (cost_of(groq, THOUSAND), cost_of(at_home, THOUSAND)) == (0.00059, None)


def test_a_listed_model_with_no_rate_for_tokens_is_unknown_and_not_free():
    assert cost_of(OpenAIChat(id="whisper-1"), THOUSAND) is None


@pytest.mark.parametrize("model", [OpenAIChat(id="gpt-4o"), OpenAIChat(price=Price(2.5, 10, cached=1.25))])
def test_no_more_tokens_are_cached_than_were_read(model):
    assert cost_of(model, Usage(input_tokens=1000, cached_tokens=5000, cache_write_tokens=7)) == 0.00125


@pytest.mark.parametrize(
    "sent", [{"prompt_tokens_details": {"cache_write_tokens": 4}}, {"cache_creation_input_tokens": 4}]
)
def test_tokens_written_to_the_cache_are_read_from_a_reply(sent):
    assert read_usage({"prompt_tokens": 10, **sent}).cache_write_tokens == 4


@pytest.mark.parametrize(
    ("build", "error", "words"),
    [
        (lambda: Price(-1, 1), ValueError, "input must be finite and at least 0"),
        (lambda: Price(1, float("nan")), ValueError, "output must be finite"),
        (lambda: Price(1, None), TypeError, "output must be a number"),
        (lambda: Price(1, 1, cached="0.5"), TypeError, "cached must be a number"),
        (lambda: OpenAIChat(price=(1, 2)), TypeError, "must be a Price"),
        (lambda: ScriptedModel(context_window="8k"), TypeError, "whole number of tokens"),
        (lambda: ScriptedModel(context_window=0), ValueError, "at least 1"),
        (lambda: Agent(cost_budget=0), ValueError, "above 0"),
        (lambda: Agent(cost_budget=float("nan")), ValueError, "above 0"),
    ],
)
def test_a_wrong_value_is_refused_at_once(build, error, words):
    with pytest.raises(error, match=words):
        build()


@pytest.mark.parametrize(
    "where",
    [
        lambda model: {"model": model},
        lambda model: {"fallback_models": [model]},
        lambda model: {"memory": Memory(model=model)},
        lambda model: {"team": [Agent(name="a", team=[Agent(name="b", model=model)])]},
    ],
)
def test_a_cost_budget_needs_every_price(where):
    with pytest.raises(ValueError, match=r"'mystery' is unknown\. Give the model price=Price\("):
        Agent(cost_budget=1, **where(ScriptedModel(id="mystery")))
    Agent(cost_budget=1, **where(ScriptedModel(id="mystery", price=Price(1, 1))))


class Plain(Model):
    async def respond(self, request):
        return Reply(f"{self.price} {self.context_window}", usage=THOUSAND)


class WithAttributes(Plain):
    price, context_window = "low", "wide"


class WithProperties(Plain):
    price, context_window = property(lambda _: "low"), property(lambda _: "wide")


@dataclass(kw_only=True)
class WithFields(Plain):
    price: str = "low"
    context_window: str = "wide"


class SetsThemFirst(Plain):
    def __init__(self, id):
        self.price, self.context_window = "low", "wide"
        super().__init__(id=id)


@pytest.mark.parametrize("kind", [WithAttributes, WithProperties, WithFields, SetsThemFirst])
def test_a_subclass_keeps_its_own_attributes_of_those_names(kind):
    response = Agent(model=kind(id="own")).run("Hi")
    assert (response.content, response.cost) == ("low wide", None)


def test_a_subclass_takes_a_price():
    assert Agent(model=Plain(id="own", price=Price(3, 0))).run("Hi").cost == 0.003


def test_the_list_is_loaded_only_when_a_model_needs_it():
    program = """if True:
        import sys, agent_workers
        from agent_core import Agent, Price
        from agent_core.testing import ScriptedModel
        Agent(), agent_workers.Client
        Agent(model=ScriptedModel(price=Price(1, 1), context_window=1000)).run("Hi")
        assert "genai_prices" not in sys.modules
    """
    subprocess.run([sys.executable, "-c", program], check=True)


@pytest.mark.parametrize(
    ("dollars", "text"),
    [(0, "$0.00"), (0.5, "$0.50"), (0.00123449, "$0.001234"), (2e-8, "$0.00000002"), (1234.567, "$1,234.57")],
)
def test_small_amounts_are_never_shown_as_nothing(dollars, text):
    assert money(dollars) == text
