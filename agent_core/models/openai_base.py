"""What the models behind OpenAI's two APIs have in common: one POST for each reply, with a body that we encode."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, ClassVar
from urllib.parse import parse_qsl, urlencode

from pydantic_core import to_json

from agent_core.models.assembly import Assembler
from agent_core.models.base import NOT_GIVEN, ModelRequest, Reply
from agent_core.models.headers import account_headers
from agent_core.models.hosted import HostedModel
from agent_core.models.lenient_json import Json, without_none
from agent_core.models.names import ORIGINAL, chosen_openai_id
from agent_core.models.providers import OPENAI_ADDRESS, OPENAI_ADDRESS_VARIABLE


@dataclass(kw_only=True, eq=False, repr=False)
class OpenAIModel(HostedModel):
    provider: ClassVar[str] = "OpenAI"
    _key_variables: ClassVar[tuple[str, ...]] = ("OPENAI_API_KEY",)
    _usual_address: ClassVar[str] = OPENAI_ADDRESS
    _address_variable: ClassVar[str] = OPENAI_ADDRESS_VARIABLE
    _sender: ClassVar[str] = "agent_core.models.exchange"
    _messages_key: ClassVar[str]
    _assembler: ClassVar[type[Assembler]]

    organization: str | None = None
    """Sent as the `OpenAI-Organization` header. If this and `base_url` are unset: `OPENAI_ORG_ID`."""
    default_query: dict[str, Any] | None = NOT_GIVEN
    """Added to the address of every request."""
    user: str | None = None
    """Identifies the end user to the provider."""
    role_map: dict[str, str] | None = None
    """Roles to send under another name, such as `{"system": "developer"}`."""

    async def _send(self, request: ModelRequest, headers: dict[str, str]) -> Reply:
        from agent_core.models.exchange import post

        into = self._assembler(request.on_text, request.on_reasoning)
        return await post(self._url(), headers, self._encode(request), into, self.timeout)

    def _default_id(self) -> str:
        # AGENT_CORE_MODEL names a model at the default address, so another server wouldn't know it.
        return ORIGINAL if self.base_url else chosen_openai_id() or ORIGINAL

    def _encode(self, request: ModelRequest) -> bytes:
        last, key = request.last_sent, self._messages_key
        if last is None or key in (self.request_params or ()):
            return to_json(without_none(self._body(request)))
        unsent = last.unsent(self._source, request.messages)
        body = without_none(self._body(replace(request, messages=unsent)))
        last.add(unsent, to_json(body.pop(key)))
        return b"%b%b]}" % (to_json(body | {key: []}).removesuffix(b"]}"), last.json)

    def _url(self) -> str:
        _, mark, query = self._base_url().partition("?")
        if added := self._added_query():
            kept = [(name, value) for name, value in parse_qsl(query, keep_blank_values=True) if name not in added]
            mark, query = "?", urlencode([*kept, *added.items()], doseq=True)
        return f"{self.endpoint}{self._path}{mark}{query}"

    def _added_query(self) -> Json:
        return without_none(self._given("default_query", Mapping) or {})

    def _given(self, name: str, kind: Any) -> Any:
        """A setting that release 0.1.0 lacked, or None. A subclass's own attribute of that name isn't the setting."""
        is_our_field = self.__dataclass_fields__[name].default is NOT_GIVEN
        settings = self._constructed_with if self._constructed_with is not None else vars(self) if is_our_field else {}
        return value if isinstance(value := settings.get(name), kind) else None

    def _account_headers(self) -> dict[str, str]:
        # The environment's organization and project belong to the environment's key.
        uses_environment = type(self).provider == "OpenAI" and not self.base_url and not callable(self.api_key)
        own = {"OpenAI-Organization": self.organization} if self.organization else {}
        return (account_headers() if uses_environment else {}) | own


OpenAIModel.default_query = None
