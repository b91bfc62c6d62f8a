"""Models that turn text into vectors."""

from __future__ import annotations

import os
import time
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from agent_core.errors import AuthenticationError, ModelProviderError
from agent_core.models.failures import provider_error, retry_after
from agent_core.models.framing import parse
from agent_core.models.headers import account_headers, checked_headers, without_secrets
from agent_core.support.extras import needs_extra
from agent_core.support.per_process import per_process
from agent_core.values.shape import clean

if TYPE_CHECKING:
    import httpx2
    from fastembed import TextEmbedding

Vector = list[float]

# The API's limits are in tokens. A token is at least one byte, so counting bytes is safe and needs no tokenizer.
MAX_INPUT_BYTES = 8191
MAX_REQUEST_BYTES = 300_000
MAX_REQUEST_INPUTS = 2048

RETRY_DELAYS = (0.5, 2)
LONGEST_WAIT = 120
"""A provider that asks for a longer wait than this gets no retry."""

MINILM = "Xenova/all-MiniLM-L6-v2"


@dataclass(kw_only=True, eq=False)
class Embedder(ABC):
    """Subclass this and write `get_embeddings`."""

    id: str
    dimensions: int

    @abstractmethod
    def get_embeddings(self, texts: list[str]) -> list[Vector]:
        """A vector for each text, in order."""

    def get_embedding(self, text: str) -> Vector:
        """The vector of one text. Stores call this for a query."""
        return self.get_embeddings([text])[0]


@dataclass(kw_only=True, eq=False)
class OpenAIEmbedder(Embedder):
    """OpenAI's embeddings API, or a compatible server's."""

    id: str = "text-embedding-3-small"
    dimensions: int = 1536
    api_key: str | None = field(default=None, repr=False)
    """Unset: `OPENAI_API_KEY`."""
    base_url: str | None = field(default=None, repr=False)
    """Unset: `OPENAI_BASE_URL`, else OpenAI."""
    send_dimensions: bool = True
    """Set it to False for a model whose vectors have a fixed size, since such a model refuses `dimensions`."""

    def get_embeddings(self, texts: list[str]) -> list[Vector]:
        """A text too long for one input gets the mean of its pieces' vectors."""
        split = [list(_pieces(clean(text) or " ")) for text in texts]  # the API refuses ""
        batches = _batches([piece for pieces in split for piece in pieces])
        vectors = (vector for batch in batches for vector in self._request(batch))
        return [_weighted_mean([(next(vectors), len(piece)) for piece in pieces]) for pieces in split]

    def _request(self, inputs: list[str]) -> list[Vector]:
        url, headers = self._address()
        delays = iter(RETRY_DELAYS)
        while True:
            try:
                return self._attempt(url, headers, inputs)
            except ModelProviderError as error:
                asked_for = error.retry_after
                delay = next(delays, None)
                if delay is None or not error.retryable or (asked_for or 0) > LONGEST_WAIT:
                    message = f"Embedding with {self.id} failed: {without_secrets(error.message, headers)}"
                    raise type(error)(message, error.status_code, model_id=self.id, retry_after=asked_for) from None
            time.sleep(asked_for or delay)

    def _attempt(self, url: str, headers: dict[str, str], inputs: list[str]) -> list[Vector]:
        import httpx2

        body: dict[str, Any] = {"model": self.id, "input": inputs, "encoding_format": "float"}
        if self.send_dimensions:
            body["dimensions"] = self.dimensions
        try:
            response = _http().post(url, headers=headers, json=body)
        except (httpx2.HTTPError, httpx2.InvalidURL) as broken:
            raise ModelProviderError(f"Connection error: {str(broken) or type(broken).__name__}") from None

        reply: Any = parse(response.content)
        if not response.is_success or (isinstance(reply, dict) and reply.get("error")):
            error = provider_error(reply, None if response.is_success else response.status_code)
            error.retry_after = retry_after(response.headers) or error.retry_after
            raise error
        with suppress(AttributeError, KeyError, TypeError):
            # Some servers leave out an index of 0.
            items = sorted(reply["data"], key=lambda item: item.get("index") or 0)
            if len(items) == len(inputs):
                return [item["embedding"] for item in items]
        raise ModelProviderError(f"The reply lacks a vector for each input: {reply!s:.200}")

    def _address(self) -> tuple[str, dict[str, str]]:
        api_key = (self.api_key or os.environ.get("OPENAI_API_KEY", "")).strip()
        base_url = self.base_url or os.environ.get("OPENAI_BASE_URL")
        if not api_key and not base_url:
            raise AuthenticationError(
                "OpenAIEmbedder has no API key. Set OPENAI_API_KEY, pass api_key, or use FastEmbedEmbedder.",
                401,
                model_id=self.id,
            )
        headers = {} if self.base_url else account_headers()
        if api_key:
            headers["Authorization"] = f"Bearer {api_key}"
        base, mark, query = (base_url or "https://api.openai.com/v1").partition("?")
        return f"{base.rstrip('/')}/embeddings{mark}{query}", checked_headers(headers)


@per_process
def _http() -> httpx2.Client:
    import httpx2

    return httpx2.Client(timeout=httpx2.Timeout(120, connect=10))


def _pieces(text: str) -> Iterator[str]:
    rest = memoryview(text.encode())
    while rest:
        # If the cut falls inside a character, decoding drops that character, and the next piece starts with it.
        piece = str(rest[:MAX_INPUT_BYTES], errors="ignore")
        rest = rest[len(piece.encode()) :]
        yield piece


def _batches(inputs: list[str]) -> list[list[str]]:
    batches: list[list[str]] = []
    room = 0
    for text in inputs:
        size = len(text.encode())
        if size > room or len(batches[-1]) == MAX_REQUEST_INPUTS:
            batches.append([])
            room = MAX_REQUEST_BYTES
        batches[-1].append(text)
        room -= size
    return batches


def _weighted_mean(parts: list[tuple[Vector, int]]) -> Vector:
    if len(parts) == 1:
        return parts[0][0]
    total = sum(weight for _, weight in parts)
    return [sum(vector[axis] * weight for vector, weight in parts) / total for axis in range(len(parts[0][0]))]


@dataclass(kw_only=True, eq=False)
class FastEmbedEmbedder(Embedder):
    """A model that runs on this machine's CPU. The first use downloads it from the Hugging Face hub."""

    id: str = MINILM
    """The default, or any text model that fastembed knows."""
    dimensions: int = 384
    cache_dir: str | Path | None = None
    """Where models are kept. Unset: `FASTEMBED_CACHE_PATH`, else the system's temporary folder."""

    def get_embeddings(self, texts: list[str]) -> list[Vector]:
        # fastembed's default batch of 256 passages takes gigabytes of memory.
        return [vector.tolist() for vector in self._model().passage_embed(clean(texts), batch_size=16)]

    def get_embedding(self, text: str) -> Vector:
        # Some models embed a question differently from a passage.
        [vector] = self._model().query_embed(clean(text))
        return list(vector.tolist())

    def _model(self) -> TextEmbedding:
        return _fastembed(self.id, str(self.cache_dir) if self.cache_dir else None)


@per_process
def _fastembed(model: str, cache_dir: str | None) -> TextEmbedding:
    with needs_extra("fastembed"):
        from fastembed import TextEmbedding
        from fastembed.common.model_description import ModelSource, PoolingType

    if model == MINILM:
        with suppress(ValueError):  # registered already, perhaps by the parent process
            TextEmbedding.add_custom_model(MINILM, PoolingType.MEAN, True, ModelSource(hf=MINILM), dim=384)
    return TextEmbedding(model, cache_dir=cache_dir)
