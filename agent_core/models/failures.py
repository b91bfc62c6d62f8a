"""Turns a provider's error response into the matching subclass of `ModelProviderError`."""

from __future__ import annotations

import json
import math
import re
import time
from collections.abc import Mapping
from contextlib import suppress
from datetime import UTC
from email.utils import parsedate_to_datetime

from agent_core.errors import AuthenticationError, ModelProviderError, QuotaError, RefusalError, is_transient
from agent_core.models import failure_words as words
from agent_core.models.lenient_json import Json, as_count, as_object, as_objects, as_text

_KIND_OF_STATUS: dict[int, type[ModelProviderError]] = {401: AuthenticationError, 402: QuotaError}
_LONGEST_TEXT = 2000
_SECONDS_IN = {"ms": 0.001, "mi": 60, "m": 60, "s": 1, "se": 1, "h": 3600, "ho": 3600}
"""By a unit's first two letters."""


def provider_error(body: object, status: int | None = None) -> ModelProviderError:
    """The error that `body` describes. Leave `status` out for an error that arrived in a 200 response."""
    fields = _unwrap(body)
    codes = _codes_of(fields)
    was_sent, status = status is not None, status or _status_within(fields, codes)
    message = _message_of(fields) or f"The provider answered with status {status} and no explanation."
    if re.search(words.GARBLED, codes):
        return ModelProviderError(message)

    text = _own_words(message)
    is_busy = status == 429 or bool(re.search(words.BUSY, f"{codes} {text}"))
    error = (_KIND_OF_STATUS.get(status) or _kind(codes, text, is_busy))(message, status)
    error._status_was_sent = was_sent
    error._blames_model = is_busy or bool(re.search(words.THIS_MODEL, f"{codes} {text}"))
    if is_busy and re.search(words.NEVER_PASSES, text):
        error._should_retry = False
    elif is_busy and not is_transient(status):
        error._should_retry = True
    if is_busy or is_transient(status):
        error.retry_after = _wait_in_fields(fields) or _wait_in_text(text)
    return error


def unsendable(message: str) -> ModelProviderError:
    """The error for a request that this API has no form for. It wasn't sent, and a fallback model may take it."""
    error = ModelProviderError(message, 400)
    error._blames_model = True
    return error


def heed_headers(error: ModelProviderError, headers: Mapping[str, str]) -> None:
    """Notes on the error what its response's headers say about a retry. A "no" from either wins."""
    error.retry_after = retry_after(headers) or error.retry_after
    advice = headers.get("x-should-retry", "").strip().lower()
    if advice in ("true", "false") and error._should_retry is not False:
        error._should_retry = advice == "true"


def may_refuse_images(error: Exception) -> bool:
    """Whether a request's images may be the cause of this error. No status or code stands for that alone."""
    if not isinstance(error, ModelProviderError) or isinstance(error, AuthenticationError | QuotaError | RefusalError):
        return False
    if error.status_code == 500:  # llama.cpp and Ollama answer so
        return re.search("image|multimodal|vision", error.message, re.IGNORECASE) is not None
    is_busy = error.retryable or re.search(words.BUSY, _own_words(error.message))
    return error.status_code in (400, 404, 413, 415, 422) and not is_busy


def retry_after(headers: Mapping[str, str]) -> float | None:
    """The seconds that a response's headers ask us to wait."""
    if (milliseconds := _duration(headers.get("retry-after-ms", ""))) is not None:
        return milliseconds / 1000
    value = headers.get("retry-after", "")
    with suppress(ValueError, OverflowError):
        date = parsedate_to_datetime(value)
        return max(0.0, date.replace(tzinfo=date.tzinfo or UTC).timestamp() - time.time())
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


def _codes_of(error: Json) -> str:
    """All the error's codes. Azure nests one, Anthropic and Gemini put some in `details`."""
    details = as_objects(error.get("details"))
    violations = [each for detail in details for each in as_objects(detail.get("violations"))]
    holders = [error, as_object(error.get("innererror")), *details, *violations]
    keys = ("code", "type", "status", "reason", "error_code", "quotaId")
    return " ".join(filter(None, (as_text(each.get(key)) for each in holders for key in keys))).lower()


def _own_words(message: str) -> str:
    """The message in lower case, up to where it quotes the request. A user's text must not choose the error's class."""
    return re.split(words.QUOTES_THE_REQUEST, message[:_LONGEST_TEXT].lower(), maxsplit=1)[0]


def _kind(codes: str, text: str, is_busy: bool) -> type[ModelProviderError]:
    by_code = (kind for kind, pattern in words.CODES.items() if re.search(pattern, codes))
    # A rate limit's message may mention lengths or keys, and still mean only "try later".
    possible = [QuotaError] if is_busy else list(words.MESSAGES)
    by_text = (kind for kind in possible if re.search(words.MESSAGES[kind], text))
    return next(by_code, None) or next(by_text, ModelProviderError)


def _status_within(error: Json, codes: str) -> int:
    for key in ("code", "status", "status_code"):
        if 400 <= (status := as_count(error.get(key))) < 600:
            return status
    return next((status for status, pattern in words.STATUSES.items() if re.search(pattern, codes)), 502)


def _wait_in_fields(error: Json) -> float | None:
    """The seconds before a retry. Gemini gives them in `details`, and OpenRouter the time at which its limit ends."""
    for detail in as_objects(error.get("details")):
        if delay := as_text(detail.get("retryDelay")):
            return _duration(delay.removesuffix("s"))
    reset = as_count(as_object(as_object(error.get("metadata")).get("headers")).get("X-RateLimit-Reset"))
    return max(0.0, reset / 1000 - time.time()) or None


def _wait_in_text(text: str) -> float | None:
    """The seconds in words such as "try again in 7m12.5s"."""
    found = re.search(words.WAIT, text)
    amounts = re.findall(words.AMOUNT, found[1]) if found else []
    return sum(float(number) * _SECONDS_IN[unit[:2]] for number, unit in amounts) or None


def _duration(text: str) -> float | None:
    try:
        number = float(text)
    except ValueError:
        return None
    return max(0.0, number) if math.isfinite(number) else None
