"""The arguments that Agno's model classes take and ours don't declare.

Each becomes one of our settings, or is refused with what to use instead. They aren't fields, since a user's subclass
may have its own `store` or `metadata`, and a dataclass may have its own positional fields.
"""

from __future__ import annotations

import inspect
from collections.abc import Callable
from functools import wraps
from typing import Any, TypeVar

M = TypeVar("M")

_CLIENT = "Models share one HTTP client. Use default_headers and timeout, or set HTTPS_PROXY or SSL_CERT_FILE."
_ROLE = "Use role_map."
_OUTPUT = "For a model that takes no JSON schema, give the agent use_json_mode=True."
_SPEECH = "Spoken answers aren't read. Make the speech in a tool."
_REFUSED = {
    **dict.fromkeys(("http_client", "client", "async_client"), _CLIENT),
    **dict.fromkeys(("tool_message_role", "assistant_message_role"), _ROLE),
    **dict.fromkeys(("supports_native_structured_outputs", "supports_json_schema_outputs"), _OUTPUT),
    "audio": _SPEECH,
    "system_prompt": "Give the agent additional_context.",
    "instructions": "Give them to the agent.",
    "vector_store_name": "Files are sent with their message. To search them, give the agent knowledge.",
    "max_tokens": "Use max_output_tokens.",
    "max_completion_tokens": "Use max_output_tokens.",
}


def takes_agno_arguments(
    *body_fields: str,
    sends_timeout: bool = False,
    renamed: dict[str, str] | None = None,
    refused: dict[str, str] | None = None,
) -> Callable[[type[M]], type[M]]:
    """Lets a model class take its id by position, and Agno's keywords. `body_fields` are sent under their own names.

    With `sends_timeout`, a `timeout` in `request_params` stays in the body, where gateways such as LiteLLM read it.
    `renamed` has our name for a keyword, and `refused` what to do instead, for those of one provider's class.
    """

    advice = _REFUSED | (refused or {})

    def decorate(kind: type[M]) -> type[M]:
        declared, signature = kind.__init__, inspect.signature(kind.__init__)

        @wraps(declared)
        def __init__(self: Any, *ids: str, **given: Any) -> None:
            if len(ids) + ("id" in given) > 1:
                raise TypeError(f"{kind.__name__} takes one id, and everything else by keyword.")
            given |= given.pop("client_params", None) or {}
            given = {(renamed or {}).get(name, name): value for name, value in given.items()}
            for name in sorted(given.keys() & advice.keys() - signature.parameters.keys()):
                if (value := given.pop(name)) is not None and (value or name in _REFUSED):
                    raise TypeError(f"{kind.__name__} takes no {name}. {advice[name]}")
            if "audio" in (given.get("modalities") or ()):
                raise ValueError(f"{kind.__name__}'s modalities can only be text. {_SPEECH}")
            label, provider = given.pop("name", None), given.pop("provider", None)
            _translate(given, body_fields, sends_timeout)
            declared(self, **given, **({"id": ids[0]} if ids else {}))
            if type(self) is not kind:
                self._constructed_with = given
            if label:
                self.name = self._name_in_errors = label
            if provider:
                self.provider = provider

        this, first, *rest = signature.parameters.values()
        parameters = [this, first.replace(kind=first.POSITIONAL_OR_KEYWORD), *rest]
        __init__.__signature__ = signature.replace(parameters=parameters)  # type: ignore[attr-defined]
        kind.__init__ = __init__  # type: ignore[method-assign]
        return kind

    return decorate


def _translate(given: dict[str, Any], body_fields: tuple[str, ...], sends_timeout: bool) -> None:
    """Replaces Agno's keywords by ours. Its `request_params` are keywords of the SDK, of which four aren't fields."""
    params = dict(given.get("request_params") or {})
    body = {name: value for name in body_fields if (value := given.pop(name, None)) is not None}
    extra_body = given.pop("extra_body", None) or {}
    if "google" not in (params.get("extra_body") or ()):  # Gemini does have a field of this name
        extra_body = extra_body | (params.pop("extra_body", None) or {})
    for theirs, ours in (("extra_headers", "default_headers"), ("extra_query", "default_query")):
        if extra := {**(given.pop(theirs, None) or {}), **(params.pop(theirs, None) or {})}:
            given[ours] = {**(given.get(ours) or {}), **extra}
    if "timeout" in params and not sends_timeout:
        given["timeout"] = params.pop("timeout")
    if (merged := body | params | extra_body) != (given.get("request_params") or {}):
        given["request_params"] = merged
    if given.get("max_retries", 0) is None:
        del given["max_retries"]
    if given.get("base_url"):
        given["base_url"] = str(given["base_url"])  # it may be an `httpx.URL`
