import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from agent_core.errors import AuthenticationError, ModelProviderError, QuotaError
from agent_core.knowledge.embedders import OpenAIEmbedder


class Embeddings(BaseHTTPRequestHandler):
    """Answers in reverse order, with each input's length as its vector."""

    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.requests.append(request)
        data = [{"index": index, "embedding": [len(text)]} for index, text in enumerate(request["input"])]
        status, body = self.server.reply or (200, {"data": data[::-1]})
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Retry-After-Ms", "1")
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())


@pytest.fixture
def api(monkeypatch):
    with HTTPServer(("127.0.0.1", 0), Embeddings) as server:
        server.requests, server.reply = [], None
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        monkeypatch.setenv("OPENAI_BASE_URL", f"http://127.0.0.1:{server.server_port}/v1")
        monkeypatch.delenv("OPENAI_API_KEY", raising=False)
        yield server
        server.shutdown()


def test_vectors_come_in_the_order_of_the_texts(api):
    assert OpenAIEmbedder(dimensions=1).get_embeddings(["a", "bb", "ccc"]) == [[1], [2], [3]]
    assert (api.requests[0]["model"], api.requests[0]["dimensions"]) == ("text-embedding-3-small", 1)


def test_dimensions_can_be_left_unsent(api):
    OpenAIEmbedder(send_dimensions=False).get_embedding("tea")
    assert "dimensions" not in api.requests[0]


@pytest.mark.parametrize(("texts", "sizes"), [(["a"] * 2049, [2048, 1]), (["茶" * 2000] * 51, [50, 1]), ([], [])])
def test_requests_stay_within_the_limits_on_inputs_and_tokens(api, texts, sizes):
    assert len(OpenAIEmbedder().get_embeddings(texts)) == len(texts)
    assert [len(request["input"]) for request in api.requests] == sizes


def test_a_text_too_long_for_one_input_is_sent_whole_in_pieces(api):
    [long], short = OpenAIEmbedder().get_embeddings(["茶" * 3000, "tea"])
    assert api.requests[0]["input"] == ["茶" * 2730, "茶" * 270, "tea"]
    assert (long, short) == (pytest.approx(0.91 * 2730 + 0.09 * 270), [3])


def test_text_that_the_api_would_refuse_is_made_sendable(api):
    OpenAIEmbedder().get_embeddings(["", "\ud800"])
    assert api.requests[0]["input"] == [" ", "\ufffd"]


@pytest.mark.parametrize(
    ("status", "code", "kind"),
    [(401, None, AuthenticationError), (429, "insufficient_quota", QuotaError), (200, None, ModelProviderError)],
)
def test_a_failure_is_typed_and_keeps_the_providers_words(api, status, code, kind):
    api.reply = status, {"error": {"message": "Not today", "code": code}}
    with pytest.raises(kind, match="Not today"):
        OpenAIEmbedder().get_embedding("tea")


def test_a_missing_key_is_named_and_a_given_one_is_never_printed(monkeypatch):
    monkeypatch.delenv("OPENAI_API_KEY", raising=False)
    monkeypatch.delenv("OPENAI_BASE_URL", raising=False)
    with pytest.raises(AuthenticationError, match="OPENAI_API_KEY"):
        OpenAIEmbedder().get_embedding("tea")
    assert "sesame" not in repr(OpenAIEmbedder(api_key="sesame"))
