import asyncio
import json
import re
from dataclasses import replace

import openai
import pytest

from agent_core.errors import AuthenticationError, ModelProviderError
from agent_core.models.azure import AzureOpenAI
from agent_core.models.openai_chat import OpenAIChat, OpenAILike
from agent_core.models.openai_responses import OpenAIResponses
from agent_core.values.last_sent import LastSent
from agent_core.values.media import Audio, File, Image, Video
from agent_core.values.messages import Message
from tests.models.wire import ask, call, plain, request

HI = [{"role": "user", "content": "Hi"}]
TOOL = {"type": "function", "function": {"name": "f", "parameters": {"type": "object", "properties": {}}}}


def test_only_what_was_set_is_sent(wire, model):
    ask(model, tool_choice="auto")
    assert wire.requests[0].path == "/v1/chat/completions"
    assert wire.requests[0].headers["Content-Type"] == "application/json"
    assert wire.sent == {"model": "gpt-4o", "messages": HI}


def test_every_setting_reaches_the_body(wire, model):
    settings = {"temperature": 0, "top_p": 0.5, "max_tokens": 1, "max_completion_tokens": 2, "stop": ["."], "seed": 0}
    settings |= {"frequency_penalty": 0.1, "presence_penalty": 0.2, "reasoning_effort": "none", "user": "ada"}
    asked = {"tools": [TOOL], "tool_choice": "required", "response_format": {"type": "json_object"}}
    ask(replace(model, **settings), streamed=True, **asked)
    streaming = {"stream": True, "stream_options": {"include_usage": True}}
    assert wire.sent == {"model": "gpt-4o", "messages": HI, **settings, **asked, **streaming}


def test_request_params_add_replace_and_remove_fields(wire, model):
    ask(replace(model, seed=1, request_params={"top_k": 3, "seed": 2, "stream_options": None}), streamed=True)
    assert wire.sent == {"model": "gpt-4o", "messages": HI, "stream": True, "top_k": 3, "seed": 2}


def test_a_conversation_is_sent_in_the_form_every_server_takes(wire, model):
    calls = [call("f", "{}", id="c", type="function")]
    ask(
        model,
        Message(role="system", content="Be brief."),
        Message(role="user", content="Hi", name="ada"),
        Message(role="assistant", content="", tool_calls=calls),
        Message(role="tool", tool_call_id="c", name="f"),
        Message(role="assistant"),
    )
    assert wire.sent["messages"] == [
        {"role": "system", "content": "Be brief."},
        {"role": "user", "content": "Hi", "name": "ada"},
        {"role": "assistant", "content": None, "tool_calls": calls},
        {"role": "tool", "content": "", "tool_call_id": "c"},
        {"role": "assistant", "content": ""},
    ]


def test_role_map_renames_only_the_roles_that_it_lists(wire, model):
    ask(replace(model, role_map={"system": "developer"}), Message(role="system"), Message(role="user"))
    assert [message["role"] for message in wire.sent["messages"]] == ["developer", "user"]


def test_media_become_parts_and_video_is_left_out_with_a_warning(wire, model, caplog):
    link = f"{wire.url}/cat.png"
    media = {
        "images": [Image(url=link, detail="low"), Image(content=b"\x89PNG"), Image(content=b"a", format="jpg")],
        "audio": [Audio(content=b"ID3")],
        "files": [File(content=b"%PDF"), File(content=b"a", filename="a.csv")],
        "videos": [Video(content=b"a")],
    }
    ask(model, Message(role="user", content="Look", **media))
    assert wire.sent["messages"][0]["content"] == [
        {"type": "text", "text": "Look"},
        {"type": "image_url", "image_url": {"url": link, "detail": "low"}},
        {"type": "image_url", "image_url": {"url": "data:image/png;base64,iVBORw=="}},
        {"type": "image_url", "image_url": {"url": "data:image/jpeg;base64,YQ=="}},
        {"type": "input_audio", "input_audio": {"data": "SUQz", "format": "mp3"}},
        {"type": "file", "file": {"filename": "file.pdf", "file_data": "data:application/pdf;base64,JVBERg=="}},
        {"type": "file", "file": {"filename": "a.csv", "file_data": "data:text/csv;base64,YQ=="}},
    ]
    assert "no video" in caplog.text


def test_the_images_of_tools_follow_all_of_a_replys_results(wire, model):
    calls = [call("f", "{}", id=name, type="function") for name in "ab"]
    chart = Image(content=b"\x89PNG", filename="chart.png")
    results = [Message(role="tool", tool_call_id=name, content="Drawn", images=[chart]) for name in "ab"]
    ask(model, Message(role="assistant", tool_calls=calls), *results)
    _, first, second, shown = wire.sent["messages"]
    assert (first["content"], second["content"], shown["role"]) == ("Drawn", "Drawn", "user")
    assert [part["type"] for part in shown["content"]] == ["text", "image_url", "image_url"]
    assert "chart.png" in shown["content"][0]["text"]


@pytest.mark.parametrize(("field", "kind"), [("audio", Audio), ("files", File)])
def test_a_url_that_the_api_cannot_take_is_an_error_unless_it_is_history(wire, model, field, kind):
    message = Message(role="user", content="Hi", **{field: [kind(url=f"{wire.url}/a")]})
    with pytest.raises(ModelProviderError, match="by URL") as caught:
        ask(model, message)
    assert not caught.value.retryable
    assert not wire.requests

    ask(model, message.model_copy(update={"from_history": True}))
    assert wire.sent["messages"][0]["content"] == [{"type": "text", "text": "Hi"}]


@pytest.mark.parametrize("kind", [OpenAIChat, OpenAIResponses, AzureOpenAI])
def test_a_missing_key_names_the_fix_before_any_request(wire, kind):
    model = kind()
    for use in (model.check, lambda: ask(model)):
        with pytest.raises(AuthenticationError, match=rf"Set \w*OPENAI_API_KEY, or pass {kind.__name__}\(api_key"):
            use()
    assert not wire.requests


def test_a_mangled_key_or_address_is_named_before_any_request(model):
    with pytest.raises(AuthenticationError, match="Copy it again"):
        replace(model, api_key="sk-one\nsk-two").check()
    with pytest.raises(ModelProviderError, match="must start with http"):
        replace(model, base_url="localhost/v1").check()


def test_the_key_and_the_address_are_read_from_the_environment_at_each_request(wire, monkeypatch):
    model = OpenAIChat(organization="org", default_headers={"X-Team": "blue"})
    for key in ("first", "second"):
        monkeypatch.setenv("OPENAI_API_KEY", f"{key}\n")
        ask(model)
        headers = wire.requests[-1].headers
        assert headers["Authorization"] == f"Bearer {key}"
        assert (headers["OpenAI-Organization"], headers["X-Team"]) == ("org", "blue")


@pytest.mark.parametrize("api_key", [None, "key"])
@pytest.mark.parametrize("name", ["Authorization", "authorization"])
def test_a_header_of_the_users_stands_in_for_the_key(wire, name, api_key):
    ask(OpenAIChat(api_key=api_key, default_headers={name: "Token t"}))
    assert wire.requests[0].headers.get_all("Authorization") == ["Token t"]


def test_openai_like_needs_no_key_and_keeps_openais_from_other_servers(wire, monkeypatch):
    ask(OpenAILike())
    monkeypatch.setenv("OPENAI_API_KEY", "ours")
    ask(OpenAILike(base_url=wire.url))
    ask(OpenAILike())
    assert [each.headers["Authorization"] for each in wire.requests] == [None, None, "Bearer ours"]


def test_the_endpoint_holds_no_credentials(wire):
    model = OpenAILike(base_url=wire.url.replace("//", "//ada:secret@") + "/?key=k")
    ask(model)
    assert (model.endpoint, wire.requests[0].path) == (wire.url, "/v1/chat/completions?key=k")
    assert wire.requests[0].headers["Authorization"] == "Basic YWRhOnNlY3JldA=="


@pytest.mark.parametrize("deployment", [None, "prod"])
def test_azure_is_addressed_as_the_sdk_addresses_it(wire, deployment):
    settings = {"azure_endpoint": f"{wire.url}/", "azure_deployment": deployment, "api_version": "1", "api_key": "k"}
    with openai.AzureOpenAI(**settings) as sdk:
        sdk.chat.completions.create(model="gpt-4o", messages=HI)
    ask(AzureOpenAI(**settings))
    theirs, ours = [(r.path, r.body, r.headers["api-key"], r.headers["Authorization"]) for r in wire.requests]
    assert ours == theirs


def test_azure_reads_its_own_environment(wire, monkeypatch):
    monkeypatch.setenv("AZURE_OPENAI_API_KEY", "k")
    with pytest.raises(ModelProviderError, match="Set AZURE_OPENAI_ENDPOINT"):
        ask(AzureOpenAI())
    monkeypatch.setenv("AZURE_OPENAI_ENDPOINT", wire.url)
    ask(AzureOpenAI(id="mini"))
    assert wire.requests[0].path == "/v1/openai/deployments/mini/chat/completions?api-version=2025-04-01-preview"


V1, PROD, LATEST = "/openai/v1", "/openai/deployments/prod", "?api-version=2025-04-01-preview"


@pytest.mark.parametrize(
    ("setting", "address", "more", "path", "query"),
    [
        ("base_url", PROD, {}, PROD, LATEST),
        ("base_url", f"{PROD}?team=a", {}, PROD, "?team=a&api-version=2025-04-01-preview"),
        ("base_url", f"{PROD}?api-version=1", {"api_version": "2"}, PROD, "?api-version=1"),
        ("base_url", PROD, {"default_query": {"api-version": "3"}}, PROD, "?api-version=3"),
        ("base_url", f"{V1}/", {}, V1, ""),
        ("base_url", V1, {"api_version": "2024-10-21"}, V1, ""),
        ("base_url", V1, {"api_version": "preview"}, V1, "?api-version=preview"),
        ("azure_endpoint", f"{V1}/", {}, V1, ""),
        ("azure_endpoint", "", {"api_version": " "}, PROD, LATEST),
        ("azure_endpoint", "/openai/", {}, PROD, LATEST),
        ("azure_endpoint", "/openai/responses?api-version=1", {}, PROD, "?api-version=1"),
        ("azure_endpoint", f"{V1}/responses", {}, V1, ""),
        ("azure_endpoint", "/?api-version=1", {}, PROD, "?api-version=1"),
        ("azure_endpoint", f"{PROD}/chat/completions?api-version=1", {"id": "other"}, PROD, "?api-version=1"),
    ],
)
def test_azure_gets_one_version_and_only_where_it_wants_one(wire, setting, address, more, path, query):
    ask(AzureOpenAI(**{"id": "prod", "api_key": "k", setting: wire.url + address, **more}))
    assert wire.requests[0].path == f"/v1{path}/chat/completions{query}"


def test_azures_v1_api_gets_the_deployment_in_the_body_and_no_version_from_the_environment(wire, monkeypatch):
    monkeypatch.setenv("OPENAI_API_VERSION", "2024-10-21")
    ask(AzureOpenAI(id="gpt-6.2-sol", azure_deployment="prod", azure_endpoint=wire.url + V1, api_key="k"))
    assert (wire.requests[0].path, wire.sent["model"]) == ("/v1/openai/v1/chat/completions", "prod")


RESOURCE = "https://shop.openai.azure.com"
OLD_NAME, NEW_NAME = {"max_tokens": 5}, {"max_completion_tokens": 5}


@pytest.mark.parametrize(
    ("model", "limit"),
    [
        (OpenAIChat(id="gpt-4o"), NEW_NAME),
        (OpenAIChat(max_completion_tokens=9), {"max_completion_tokens": 9}),
        (OpenAILike(base_url="https://eu.api.openai.com/v1"), NEW_NAME),
        (OpenAIChat(base_url=RESOURCE + V1), NEW_NAME),
        (OpenAIChat(id="gpt-6.2-sol", base_url="http://proxy/v1"), NEW_NAME),
        (AzureOpenAI(base_url="http://gateway/prod"), NEW_NAME),
        (AzureOpenAI(azure_endpoint=RESOURCE, api_version="2024-09-01-preview"), NEW_NAME),
        (AzureOpenAI(azure_endpoint=RESOURCE, api_version="2024-06-01"), OLD_NAME),
        (OpenAIChat(id="gpt-4o", base_url="http://proxy/v1"), OLD_NAME),
        (OpenAIChat(id="gpt-oss:20b", base_url="http://localhost/v1"), OLD_NAME),
        (OpenAIChat(id="deepseek-flash", base_url="https://api.deepseek.com"), OLD_NAME),
        (OpenAIChat(base_url="https://api.openai.com.example/v1"), OLD_NAME),
        (OpenAILike(id="gpt-6.2-sol", base_url="http://proxy/v1"), OLD_NAME),
    ],
)
def test_max_tokens_goes_under_the_name_that_the_server_knows(model, limit, monkeypatch):
    monkeypatch.delenv("OPENAI_BASE_URL", raising=False)
    body = json.loads(replace(model, max_tokens=5)._encode(request()))  # these addresses must never be called
    assert {name: value for name, value in body.items() if name.startswith("max_")} == limit


def test_azure_takes_one_address(wire):
    with pytest.raises(ValueError, match="not both"):
        AzureOpenAI(base_url=wire.url, azure_deployment="prod")


@pytest.mark.parametrize("kind", [OpenAIChat, OpenAILike, OpenAIResponses, AzureOpenAI])
def test_a_models_id_tells_whether_it_reasons_natively(kind):
    reasoners = """
        o3-mini prod-o4-mini gpt-5 gpt5 gpt-5.4-mini gpt-6.2-sol openai/GPT-6-Luna openai.gpt-5.5 gpt-oss:20b
        deepseek-r1t2-chimera o3mini
        DeepSeek-R1 deepseek-r1:8b deepseek-flash deepseek-ai/DeepSeek-V4.1-Flash deepseek-v4-pro deepseek-reasoner
        models/gemini-3.8-flash Qwen/QwQ-32B kimi-k2-thinking grok-4-fast-reasoning
    """
    others = """
        gpt-4o gpt-4.1 gpt-4.1-mini gpt-4.5-preview gpt-35-turbo gpt-5-chat-latest gpt-5.2-chat ft:gpt-4o:acme::9o1xo3
        glm-4.5 claude-sonnet-4.5 deepseek-chat deepseek-v3.2 gemini-2.0-flash grok-4-fast-non-reasoning demo1
    """
    assert [name for name in (reasoners + others).split() if kind(id=name).reasons_natively] == reasoners.split()


def test_an_effort_or_a_deployments_name_tells_it_too():
    assert OpenAILike(id="ours", reasoning_effort="high").reasons_natively
    assert not OpenAILike(id="deepseek-flash", reasoning_effort="none").reasons_natively
    assert AzureOpenAI(azure_deployment="gpt-6.2-sol").reasons_natively


def test_openais_settings_in_the_environment_reach_no_other_provider(wire, monkeypatch):
    monkeypatch.setenv("OPENAI_PROJECT_ID", "ours")
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", "X-Gateway-Key: ours")
    for model in (OpenAILike(base_url=wire.url), AzureOpenAI(azure_endpoint=wire.url, api_key="k")):
        asyncio.run(model.respond(request()))  # a new loop, so a client that has seen the variables
        assert "ours" not in wire.requests[-1].headers.values()
    ask(OpenAIChat(api_key="k"))
    assert wire.requests[-1].headers["OpenAI-Project"] == "ours"


def test_a_header_loses_its_last_newline_and_one_that_cant_be_sent_is_named(wire, model):
    ask(replace(model, default_headers={"X-Token": "from a file\n"}))
    assert wire.requests[0].headers["X-Token"] == "from a file"
    with pytest.raises(ModelProviderError, match="header 'X-Title' must be"):
        replace(model, default_headers={"X-Title": "Café"}).check()


@pytest.mark.parametrize(("kind", "longest"), [(OpenAIChat, 40), (OpenAIResponses, 64), (OpenAILike, 71)])
def test_another_servers_long_call_ids_are_made_to_fit_and_still_pair_up(wire, kind, longest):
    given = ["x" * 70 + "1", "x" * 70 + "2"]
    asked = Message(role="assistant", tool_calls=[call("f", "{}", id=each) for each in given])
    wire.script(plain({}, 400))
    with pytest.raises(ModelProviderError):
        ask(kind(api_key="k"), asked, *(Message(role="tool", tool_call_id=each, content="") for each in given))
    ids = re.findall(r"id': '(\w+)'", str(wire.sent))
    assert (ids[:2], len(set(ids))) == (ids[2:], 2)
    assert max(map(len, ids)) <= longest
    assert (ids[:2] == given) == (kind is OpenAILike)


@pytest.mark.parametrize(("kind", "key"), [(OpenAIChat, "messages"), (OpenAIResponses, "input")])
def test_a_request_that_reuses_the_json_of_the_last_is_the_same_as_one_that_does_not(wire, kind, key):
    wire.script(plain({}, 400))
    model, last = kind(base_url=wire.url, api_key="k"), LastSent()
    asked = Message(role="assistant", tool_calls=[call("f", "{}", id="a", type="function")])
    start = [Message(role="user", content='Å "]}')]
    longer = [*start, asked, Message(role="tool", tool_call_id="a", content="Drawn", images=[Image(content=b"a")])]
    cut = [*start, asked, Message(role="tool", tool_call_id="a", content="Cleared")]
    renaming = replace(model, id="other", role_map={"user": "developer"})
    overriding = replace(model, request_params={key: HI})
    for sender, messages in [
        *((model, each) for each in (start, longer, longer, cut)),
        (renaming, cut),
        (overriding, cut),
    ]:
        for remembered in (last, None):
            with pytest.raises(ModelProviderError):
                ask(sender, *messages, last_sent=remembered)
        assert wire.requests[-2].body == wire.sent
    assert last.messages == cut
