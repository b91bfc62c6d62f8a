"""Turns a provider's error response into the matching subclass of `ModelProviderError`."""

from __future__ import annotations

import json
import math
import re
import time
from collections.abc import Mapping
from contextlib import suppress
from email.utils import parsedate_to_datetime

from agent_core.errors import (
    AuthenticationError,
    ContentFilterError,
    ContextLengthError,
    ModelProviderError,
    QuotaError,
    RefusalError,
)
from agent_core.models.lenient_json import Json, as_count, as_object, as_objects, as_text

# Each pattern is matched against the error's code and then, since most servers send no codes, against its message.
_KINDS: dict[type[ModelProviderError], str] = {
    QuotaError: (
        r"insufficient[_ ](quota|balance|credits)|billing_(hard_limit|not_active)|credit balance is too low"
        r"|key limit exceeded"
    ),
    AuthenticationError: (
        r"(invalid|incorrect|valid)[_ ]api[_ ]key|api[_ ]key[_ ](not valid|invalid|expired|was reported as leaked)"
    ),
    ContextLengthError: (
        r"context[_ ](length|size|window)|(prompt|input) is too long|maximum model length"
        r"|input token count.*exceeds|reduce the length of the messages"
    ),
    ContentFilterError: (
        r"content_filter|content[_ ](management )?policy|policy_?violation|bio_policy|prohibited_content"
        r"|content exists risk|(input|prompt) was flagged"
    ),
}
_KIND_OF_STATUS: dict[int, type[ModelProviderError]] = {401: AuthenticationError, 402: QuotaError}

# The status to assume for an error that arrives in a 200 response and has no numeric status of its own.
_STATUS_OF_CODE = {
    429: r"rate_limit|resource_exhausted|too_many_requests|insufficient_quota",
    401: r"authentication|unauthenticated|invalid_api_key",
    400: r"invalid_|bad_?request|context_length|content_filter",
}


def provider_error(body: object, status: int | None = None) -> ModelProviderError:
    """The error that `body` describes. Leave `status` out for an error that arrived in a 200 response."""
    error = _unwrap(body)
    codes = " ".join(as_text(error.get(key)) for key in ("code", "type", "status")).lower()
    status = status or _status_within(error, codes)
    message = _message_of(error) or f"The provider answered with status {status} and no explanation."

    if re.search("tool_use_failed|json_validate_failed|output_parse_failed", codes):
        # Groq blames the request when the model garbles its output. Asking again usually works.
        return ModelProviderError(message)
    kind = _KIND_OF_STATUS.get(status) or _kind(codes)
    # A 429's message may mention quotas or lengths and still mean only "try later", so we don't go by it.
    if kind is None and status != 429:
        kind = _kind(message.lower())
    return (kind or ModelProviderError)(message, status, retry_after=_retry_delay(error))


def may_refuse_images(error: Exception) -> bool:
    """Whether a request's images may be the cause of this error. No status or code stands for that alone."""
    if not isinstance(error, ModelProviderError) or isinstance(error, AuthenticationError | QuotaError | RefusalError):
        return False
    if error.status_code == 500:  # llama.cpp and Ollama answer so
        return re.search("image|multimodal|vision", error.message, re.IGNORECASE) is not None
    return error.status_code in (400, 404, 413, 415, 422)


def retry_after(headers: Mapping[str, str]) -> float | None:
    """The seconds that a response's headers ask us to wait."""
    if (milliseconds := _duration(headers.get("retry-after-ms", ""))) is not None:
        return milliseconds / 1000
    value = headers.get("retry-after", "")
    with suppress(ValueError, OverflowError):
        return max(0.0, parsedate_to_datetime(value).timestamp() - time.time())
    return _duration(value)


def _unwrap(body: object) -> Json:
    if isinstance(body, list) and body:  # Gemini
        body = body[0]
    if not isinstance(body, dict):
        return {"message": str(body or "").strip()[:1000]}
    inner = body.get("error")
    if isinstance(inner, dict):
        return inner
    return {"message": inner, **body} if inner else body


def _message_of(error: Json) -> str:
    text = error.get("message") or error.get("detail") or {key: value for key, value in error.items() if value}
    message = text if isinstance(text, str) else json.dumps(text)[:1000] if text else ""
    # OpenRouter says only "Provider returned error", and attaches what that provider said.
    upstream = as_text(as_object(error.get("metadata")).get("raw"))
    return f"{message}: {upstream[:1000]}" if upstream else message


def _kind(text: str) -> type[ModelProviderError] | None:
    return next((kind for kind, pattern in _KINDS.items() if re.search(pattern, text)), None)


def _status_within(error: Json, codes: str) -> int:
    for key in ("code", "status", "status_code"):
        if 400 <= (status := as_count(error.get(key))) < 600:
            return status
    return next((status for status, pattern in _STATUS_OF_CODE.items() if re.search(pattern, codes)), 502)


def _retry_delay(error: Json) -> float | None:
    """The seconds to wait before a retry, which Gemini gives in the body instead of a header."""
    delays = (as_text(detail.get("retryDelay")) for detail in as_objects(error.get("details")))
    return next((_duration(delay.removesuffix("s")) for delay in delays if delay), None)


def _duration(text: str) -> float | None:
    try:
        number = float(text)
    except ValueError:
        return None
    return max(0.0, number) if math.isfinite(number) else None
