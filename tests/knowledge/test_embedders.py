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
        status, body = self.server.reply or self.server.refuse(request["input"]) or (200, {"data": data[::-1]})
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Retry-After-Ms", "1")
        self.send_header("X-Should-Retry", getattr(self.server, "should_retry", ""))
        self.end_headers()
        self.wfile.write(body if isinstance(body, bytes) else json.dumps(body).encode())


@pytest.fixture
def api(monkeypatch):
    with HTTPServer(("127.0.0.1", 0), Embeddings) as server:
        server.requests, server.reply, server.refuse = [], None, lambda inputs: None
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        monkeypatch.setenv("OPENAI_BASE_URL", f"http://127.0.0.1:{server.server_port}/v1")
        monkeypatch.delenv("OPENAI_API_KEY", raising=False)
        yield server
        server.shutdown()


def test_vectors_come_in_the_order_of_the_texts(api):
    assert OpenAIEmbedder(dimensions=1).get_embeddings(["a", "bb", "ccc"]) == [[1], [2], [3]]
    assert (api.requests[0]["model"], api.requests[0]["dimensions"]) == ("text-embedding-3-small", 1)


def test_the_address_may_end_in_the_newline_of_the_file_that_it_came_from(api, monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", f"http://127.0.0.1:{api.server_port}/v1\n")
    assert OpenAIEmbedder().get_embedding("tea") == [3]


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


@pytest.mark.parametrize(
    ("most", "status", "body"),
    [
        (100, 400, [{"error": {"message": "at most 100 requests can be in one batch"}}]),
        (10, 400, {"error": {"message": "batch size is invalid, it should not be larger than 10."}}),
        (32, 413, {"message": "batch size 130 > maximum allowed batch size 32", "code": 413}),
        (96, 400, {"message": "invalid request: total number of texts must be at most 96 - received 130"}),
        (40, 400, {"message": "Too many tokens overall, split into more batches.", "code": "3210"}),
        (40, 429, {"error": {"message": "Request too large for it on tokens per min (TPM): Limit 9, Requested 99."}}),
        (40, 422, {"detail": "Trop de textes."}),
    ],
)
def test_batches_shrink_to_a_servers_limit_whatever_its_words_and_stay_there(api, most, status, body):
    api.refuse = lambda inputs: len(inputs) > most and (status, body)
    embedder, texts = OpenAIEmbedder(), ["a" * size for size in range(1, 131)]
    assert embedder.get_embeddings(texts) == [[size] for size in range(1, 131)]
    assert sum(len(request["input"]) > most for request in api.requests) <= 4
    api.requests.clear()
    embedder.get_embeddings(texts[: most + 1])
    assert len(api.requests) == 2


@pytest.mark.parametrize(
    ("status", "words"),
    [
        (413, "`inputs` must have less than 512 tokens. Given: 700"),
        (400, "the input length exceeds the context length"),
        (500, "input is too large to process. increase the physical batch size"),
    ],
)
def test_a_text_too_long_for_the_server_is_sent_whole_in_smaller_pieces(api, status, words):
    api.refuse = lambda inputs: max(map(len, inputs)) > 100 and (status, {"error": words})
    embedder = OpenAIEmbedder()
    assert embedder.get_embeddings(["a" * 400, "tea"]) == [[100], [3]]
    embedder.get_embeddings(["tea", "jam"])
    assert api.requests[-1]["input"] == ["tea", "jam"]


@pytest.mark.parametrize(
    ("words", "cure", "requests"),
    [("This model does not support specifying dimensions.", "send_dimensions=False", 7), ("No tokens today", "", 11)],
)
def test_a_refusal_that_no_smaller_request_cures_is_soon_raised(api, words, cure, requests):
    api.reply = 400, {"error": {"message": words}}
    with pytest.raises(ModelProviderError, match=f"{words}.*{cure}"):
        OpenAIEmbedder().get_embeddings(["a" * 200] * 64)
    assert len(api.requests) == requests


def test_text_that_the_api_would_refuse_is_made_sendable(api):
    OpenAIEmbedder().get_embeddings(["", "\ud800"])
    assert api.requests[0]["input"] == [" ", "\ufffd"]


@pytest.mark.parametrize(
    ("status", "body", "kind", "requests"),
    [
        (401, {"error": {"message": "Not today, sk-0123456789"}}, AuthenticationError, 1),
        (400, [{"error": {"message": "Not today: API key not valid"}}], AuthenticationError, 1),
        (429, {"error": {"message": "Not today", "code": "insufficient_quota"}}, QuotaError, 1),
        (429, {"error": {"message": "Not today"}}, ModelProviderError, 3),
        (200, {"error": {"message": "Not today"}}, ModelProviderError, 3),
        (200, b"<html>Not today</html>", ModelProviderError, 3),
    ],
)
def test_a_failure_is_typed_keeps_the_providers_words_and_is_retried_if_it_may_pass(
    api, monkeypatch, status, body, kind, requests
):
    monkeypatch.setattr("agent_core.knowledge.embedders.RETRY_DELAYS", (0, 0))
    api.reply = status, body
    with pytest.raises(kind, match="Not today") as raised:
        OpenAIEmbedder(api_key="sk-0123456789\n").get_embedding("tea")
    assert (len(api.requests), "sk-" in str(raised.value)) == (requests, False)


def test_a_server_that_says_not_to_retry_is_asked_once(api):
    api.reply, api.should_retry = (503, {"error": "Not today"}), "false"
    with pytest.raises(ModelProviderError) as raised:
        OpenAIEmbedder().get_embedding("tea")
    assert (len(api.requests), raised.value.retryable, raised.value.model_id) == (1, False, "text-embedding-3-small")


def test_a_missing_key_is_named_and_a_given_one_is_never_printed(monkeypatch):
    monkeypatch.delenv("OPENAI_API_KEY", raising=False)
    monkeypatch.delenv("OPENAI_BASE_URL", raising=False)
    with pytest.raises(AuthenticationError, match="OPENAI_API_KEY"):
        OpenAIEmbedder().get_embedding("tea")
    assert "sesame" not in repr(OpenAIEmbedder(api_key="sesame"))
