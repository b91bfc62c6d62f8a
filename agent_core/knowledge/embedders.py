"""Models that turn text into vectors."""

from __future__ import annotations

import os
import re
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from itertools import accumulate
from pathlib import Path
from typing import TYPE_CHECKING, Any

from agent_core.errors import AuthenticationError, ContextLengthError, ModelProviderError, QuotaError
from agent_core.knowledge.pieces import Vector, by_bytes, embed_in_pieces, halves
from agent_core.knowledge.prefixes import NO_PREFIXES, Prefixes
from agent_core.models.failures import heed_headers, provider_error
from agent_core.models.framing import parse
from agent_core.models.headers import account_headers, checked_headers, without_secrets
from agent_core.models.providers import OPENAI_ADDRESS, configured_address
from agent_core.support.extras import needs_extra
from agent_core.support.per_process import per_process
from agent_core.values.shape import clean

if TYPE_CHECKING:
    import httpx2
    from fastembed import TextEmbedding

# OpenAI's limits are in tokens. A token is at least one byte, so counting bytes is safe and needs no tokenizer.
MAX_INPUT_BYTES = 8191
MAX_REQUEST_BYTES = 300_000
MAX_REQUEST_INPUTS = 2048

ALWAYS_FITS = 56
"""Every model reads a text of this many bytes whole. The smallest limit among fastembed's is 64 tokens."""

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

    _most_inputs: int = field(default=MAX_REQUEST_INPUTS, init=False, repr=False)

    def __post_init__(self) -> None:
        if callable(self.api_key):
            raise TypeError("OpenAIEmbedder's api_key can't be a function: it also embeds outside any tenant's run.")

    def get_embeddings(self, texts: list[str]) -> list[Vector]:
        """A text too long for one input gets the mean of its pieces' vectors."""
        sendable = [clean(text) or " " for text in texts]  # the API refuses ""
        return embed_in_pieces(sendable, partial(by_bytes, most=MAX_INPUT_BYTES), self._in_batches)

    def _in_batches(self, inputs: list[str]) -> list[Vector]:
        """Halves a batch until the server takes it, since servers differ in their limits and in their words for them.

        A refusal that has another cause still comes for a single input, and is raised then.
        """
        vectors: list[Vector] = []
        most, blames_a_text = self._most_inputs, False
        while batch := _first_batch(inputs[len(vectors) : len(vectors) + most]):
            try:
                vectors += self._request(batch)
            except ModelProviderError as error:
                if len(batch) > 1 and _may_be_too_much(error):
                    most = (len(batch) + 1) // 2
                elif _says_too_long(error) and len(batch[0].encode()) > ALWAYS_FITS:
                    vectors += embed_in_pieces(batch, halves, self._in_batches)
                    blames_a_text = True
                else:
                    raise
        if not blames_a_text:
            self._most_inputs = most
        return vectors

    def _request(self, inputs: list[str]) -> list[Vector]:
        url, headers = self._address()
        delays = iter(RETRY_DELAYS)
        while True:
            try:
                return self._attempt(url, headers, inputs)
            except ModelProviderError as error:
                asked_for = error.retry_after
                delay = next(delays, None)
                if delay is None or not error.retryable or _says_too_long(error) or (asked_for or 0) > LONGEST_WAIT:
                    message = f"Embedding with {self.id} failed: {without_secrets(error.message, headers)}"
                    if self.send_dimensions and re.search("dimension|matryoshka", error.message, re.IGNORECASE):
                        message += " If the model's vectors have a fixed size, set send_dimensions=False."
                    named = error._reworded(message)
                    named.model_id = self.id
                    raise named from None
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
            heed_headers(error, response.headers)
            raise error
        with suppress(AttributeError, KeyError, TypeError):
            # Some servers leave out an index of 0.
            items = sorted(reply["data"], key=lambda item: item.get("index") or 0)
            if len(items) == len(inputs):
                return [item["embedding"] for item in items]
        raise ModelProviderError(f"The reply lacks a vector for each input: {reply!s:.200}")

    def _address(self) -> tuple[str, dict[str, str]]:
        api_key = (self.api_key or os.environ.get("OPENAI_API_KEY", "")).strip()
        base_url = self.base_url or configured_address()
        if not api_key and not base_url:
            raise AuthenticationError(
                "OpenAIEmbedder has no API key. Set OPENAI_API_KEY, pass api_key, or use FastEmbedEmbedder.",
                401,
                model_id=self.id,
            )
        headers = {} if self.base_url else account_headers()
        if api_key:
            headers["Authorization"] = f"Bearer {api_key}"
        base, mark, query = (base_url or OPENAI_ADDRESS).partition("?")
        return f"{base.rstrip('/')}/embeddings{mark}{query}", checked_headers(headers)


@per_process
def _http() -> httpx2.Client:
    """All embedders share it, whatever their keys, so it keeps no cookies."""
    from http.cookiejar import CookieJar, DefaultCookiePolicy

    import httpx2

    no_cookies = CookieJar(DefaultCookiePolicy(allowed_domains=[]))
    return httpx2.Client(timeout=httpx2.Timeout(120, connect=10), cookies=no_cookies)


def _first_batch(inputs: list[str]) -> list[str]:
    sizes = accumulate(len(text.encode()) for text in inputs)
    return [text for text, size in zip(inputs, sizes, strict=True) if size <= MAX_REQUEST_BYTES]


def _may_be_too_much(error: ModelProviderError) -> bool:
    is_refusal = error.status_code in (400, 422) and not isinstance(error, AuthenticationError | QuotaError)
    return is_refusal or _says_too_long(error)


def _says_too_long(error: ModelProviderError) -> bool:
    if isinstance(error, ContextLengthError) or error.status_code == 413:
        return True
    if error.status_code in (400, 422):
        return re.search(r"tokens|too (long|large)|length", error.message, re.IGNORECASE) is not None
    # llama.cpp says this with a 500. OpenAI says it with a 429, of a request that alone is over the tokens per minute.
    return re.search(r"(input|request)\b.{0,20}too large", error.message, re.IGNORECASE) is not None


@dataclass(kw_only=True, eq=False)
class FastEmbedEmbedder(Embedder):
    """A model that runs on this machine's CPU. The first use downloads it from the Hugging Face hub."""

    id: str = MINILM
    """The default, or any text model that fastembed knows."""
    dimensions: int = 384
    cache_dir: str | Path | None = None
    """Where models are kept. Unset: `FASTEMBED_CACHE_PATH`, else the system's temporary folder."""
    prefixes: Prefixes | None = None
    """What to put before a query and before a passage. Unset: `LanceDb` and `PgVector` choose, and others get none."""

    def get_embeddings(self, texts: list[str]) -> list[Vector]:
        """A text too long for the model gets the mean of its pieces' vectors."""
        _, prefix = self.prefixes or NO_PREFIXES
        # fastembed's default batch of 256 passages takes gigabytes of memory.
        return self._embed(texts, prefix, partial(self._model().passage_embed, batch_size=16))

    def get_embedding(self, text: str) -> Vector:
        prefix, _ = self.prefixes or NO_PREFIXES
        return self._embed([text], prefix, self._model().query_embed)[0]

    def _embed(self, texts: list[str], prefix: str, model: Callable[[list[str]], Iterable[Any]]) -> list[Vector]:
        def embed(pieces: list[str]) -> Iterator[Vector]:
            return (vector.tolist() for vector in model([prefix + piece for piece in pieces]))

        # A program may add the prefix itself.
        bare = [clean(text).removeprefix(prefix) for text in texts]
        return embed_in_pieces(bare, partial(self._pieces, prefix=prefix), embed)

    def _pieces(self, text: str, prefix: str) -> list[str]:
        # fastembed silently drops the tokens past the model's limit, and doesn't count them. So a text is too long
        # if another word doesn't add to its count.
        model, whole = self._model(), prefix + text
        if len(text.encode()) <= ALWAYS_FITS or model.token_count(f"{whole} a") > model.token_count(whole):
            return [text]
        return [piece for half in halves(text) for piece in self._pieces(half, prefix)]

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
