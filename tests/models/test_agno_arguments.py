"""The arguments that programs written for Agno give their models."""

from dataclasses import dataclass, field, replace

import httpx
import pytest

from agent_core import (
    Agent,
    AuthenticationError,
    AzureOpenAI,
    ModelProviderError,
    OpenAIChat,
    OpenAILike,
    OpenAIResponses,
)
from tests.models.wire import ask, plain

PLAIN = {"model": "m", "messages": [{"role": "user", "content": "Hi"}]}


@pytest.mark.parametrize("kind", [OpenAIChat, OpenAILike, OpenAIResponses, AzureOpenAI])
def test_only_the_id_goes_by_position(kind):
    assert replace(kind("m"), temperature=0).id == "m"
    for build in (lambda: kind("m", "name"), lambda: kind("m", id="n")):
        with pytest.raises(TypeError, match="takes one id"):
            build()
    with pytest.raises(TypeError, match="temprature"):
        kind("m", temprature=0)


def test_a_subclass_keeps_its_own_positions_and_attributes(wire):
    @dataclass
    class Regional(OpenAILike):
        region: str
        metadata: dict = field(default_factory=lambda: {"ours": True})

    class Caching(OpenAILike):
        def __init__(self):
            self.store = {}
            super().__init__("m", seed=1)

    regional = Regional("eu", id="m")
    ask(regional)
    ask(Caching())
    assert (regional.region, Regional("eu").id) == ("eu", "gpt-4o")
    assert [each.body for each in wire.requests] == [PLAIN, PLAIN | {"seed": 1}]


def test_body_fields_are_sent_and_none_is_unset(wire):
    fields = {"store": False, "metadata": {"a": "b"}, "logit_bias": {"1": -5}, "logprobs": True, "modalities": ["text"]}
    fields |= {"service_tier": "flex", "verbosity": "low"}
    ask(OpenAILike("m", top_logprobs=None, http_client=None, extra_body={"top_k": 3}, **fields))
    assert wire.sent == PLAIN | fields | {"top_k": 3}


def test_the_fields_of_the_responses_api_are_sent(wire):
    wire.script(plain({}, 400))
    fields = {"store": True, "truncation": "auto", "parallel_tool_calls": False, "include": ["a"], "metadata": {}}
    with pytest.raises(ModelProviderError):
        ask(
            OpenAIResponses(
                "m", api_key="k", reasoning_effort="low", reasoning={"summary": "auto"}, verbosity="low", **fields
            )
        )
    assert (wire.sent["text"], "verbosity" in wire.sent) == ({"verbosity": "low"}, False)
    assert wire.sent.items() >= (fields | {"reasoning": {"effort": "low", "summary": "auto"}}).items()


def test_the_sdks_keywords_in_request_params_are_no_fields(wire):
    params = {"extra_body": {"top_k": 3}, "extra_headers": {"X-A": "1"}, "extra_query": {"a": 1}, "timeout": 9}
    model = OpenAIChat("m", api_key="k", request_params=params)
    ask(model)
    [sent] = wire.requests
    assert (sent.body, sent.headers["X-A"], sent.path) == (PLAIN | {"top_k": 3}, "1", "/v1/chat/completions?a=1")
    assert (model.timeout, len(params)) == (9, 4)


def test_geminis_own_extra_body_reaches_it_however_it_is_given(wire):
    googles = {"extra_body": {"google": {"cached_content": "c"}}}
    for params in (googles, {"extra_body": googles}):
        ask(replace(OpenAILike("m", request_params=params)))
        assert wire.sent == PLAIN | googles


def test_connection_arguments_take_effect(wire):
    headers = {"default_headers": {"X-A": "1"}, "extra_headers": {"X-B": "2"}}
    query = {"default_query": {"a": "x y"}, "extra_query": {"b": 2}}
    client = {"api_key": "key", "base_url": httpx.URL(f"{wire.url}?a=old&c=3")}
    model = OpenAIChat("m", max_retries=None, client_params=client, **headers, **query)
    ask(model)
    [sent] = wire.requests
    assert [sent.headers[name] for name in ("X-A", "X-B", "Authorization")] == ["1", "2", "Bearer key"]
    assert (sent.path, model.max_retries) == ("/v1/chat/completions?c=3&a=x+y&b=2", 2)


def test_name_and_provider_label_errors_and_responses(wire):
    model = OpenAILike("m", name="Local", provider="vLLM")
    assert (model.name, Agent(model=model).run("Hi").model_provider) == ("Local", "vLLM")
    wire.script(plain({}, 400))
    with pytest.raises(ModelProviderError) as caught:
        ask(model)
    assert caught.value.model_name == "Local"


@pytest.mark.parametrize(
    ("kind", "given", "instead"),
    [
        (OpenAIChat, {"http_client": object()}, "HTTPS_PROXY"),
        (OpenAILike, {"system_prompt": "Be brief."}, "additional_context"),
        (OpenAIChat, {"modalities": ["text", "audio"]}, "Spoken answers"),
        (OpenAIResponses, {"max_tokens": 5}, "max_output_tokens"),
    ],
)
def test_what_cannot_take_effect_is_refused_with_what_to_use(kind, given, instead):
    with pytest.raises((TypeError, ValueError), match=instead):
        kind(**given)


def test_an_entra_token_replaces_azures_key_and_is_fetched_for_each_request(wire, monkeypatch):
    async def later():
        return "async"

    monkeypatch.setenv("AZURE_OPENAI_API_KEY", "key")
    renewing = AzureOpenAI(base_url=wire.url, azure_ad_token_provider=["second", "first"].pop)
    ask(AzureOpenAI(base_url=wire.url, azure_ad_token="fixed"))
    for model in (renewing, renewing, replace(renewing, azure_ad_token_provider=later)):
        ask(model)
    sent = [(each.headers["Authorization"], each.headers["api-key"]) for each in wire.requests]
    assert sent == [(f"Bearer {token}", None) for token in ("fixed", "first", "second", "async")]
    with pytest.raises(AuthenticationError, match=r"no Entra token\. IndexError"):
        ask(renewing)


def test_a_gateway_still_gets_its_timeout_in_the_body(wire):
    ask(model := OpenAILike("m", request_params={"timeout": 30}))
    assert (wire.sent, model.timeout) == (PLAIN | {"timeout": 30}, 600)


def test_a_subclasss_own_attribute_is_not_taken_for_a_newer_setting(wire):
    class Sql(OpenAILike):
        default_query = "SELECT 1"

    class Search(AzureOpenAI):
        def __init__(self):
            super().__init__(base_url=f"{wire.url}?api-version=1", api_key="k")
            self.default_query, self.azure_ad_token = {"match": "all"}, "for another service"

    @dataclass
    class Indexed(OpenAILike):
        default_query: dict = field(default_factory=lambda: {"match": "all"})

    @dataclass
    class Regional(OpenAILike):
        region: str = "eu"

    given = {"default_query": {"a": 1}}
    for model in (Sql(), replace(Sql()), Indexed(), Search(), Sql(**given), Regional(**given)):
        ask(model)
    assert [each.path.partition("?")[2] for each in wire.requests] == ["", "", "", "api-version=1", "a=1", "a=1"]
    assert (wire.requests[3].headers["api-key"], wire.requests[3].headers["Authorization"]) == ("k", None)
