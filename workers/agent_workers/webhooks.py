"""Which webhooks may be called. This is checked at submit, and again by the worker just before the call."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING

from agent_core.values.shape import Shape
from agent_workers.errors import SetupError
from agent_workers.settings import PREFIX, Settings

if TYPE_CHECKING:
    import httpx

WEBHOOK = "webhook"
"""The name of this kind of notification."""

_HOST = re.compile(r"(\[[0-9a-f:.]+\]|[\w.-]+)(:\d{1,5})?")
_DEFAULT_PORTS = {"http": 80, "https": 443}


class WebhookPolicy(Shape):
    hosts: list[str] = []
    """The allowed hosts. One that is given with a port is allowed only on that port."""
    tenants: list[str] = []
    """The tenants that have a signing secret."""

    @classmethod
    def of(cls, settings: Settings) -> WebhookPolicy:
        hosts = [host.lower() for host in settings.webhook_hosts]
        if not all(map(_HOST.fullmatch, hosts)):
            raise SetupError(f"{PREFIX}WEBHOOK_HOSTS takes names such as example.com or example.com:8443, not URLs.")
        return cls(hosts=hosts, tenants=list(settings.webhook_secrets))

    def check(self, webhook: str, tenant: str) -> httpx.URL:
        """Returns the parsed URL, or raises `ValueError`.

        The error names only the host, since a URL often holds a token.
        """
        import httpx

        try:
            url = httpx.URL(webhook)
            host = f"[{url.host}]" if ":" in url.host else url.host
        except (httpx.InvalidURL, UnicodeError):
            raise ValueError("The webhook isn't a valid URL.") from None
        if url.scheme not in _DEFAULT_PORTS or not host or not 0 < (url.port or 1) < 2**16:
            raise ValueError("The webhook must be a URL such as https://example.com/hooks.")
        if url.userinfo:
            raise ValueError("The webhook's URL is stored, so it can't hold a password. Check the signature instead.")
        with_port = f"{host}:{url.port or _DEFAULT_PORTS[url.scheme]}"
        if host not in self.hosts and with_port not in self.hosts:
            raise ValueError(f"The webhook's host {with_port} isn't among the workers' {PREFIX}WEBHOOK_HOSTS.")
        if tenant not in self.tenants:
            raise ValueError(f"A webhook needs a secret for tenant {tenant!r} in the workers' {PREFIX}WEBHOOK_SECRETS.")
        return url
