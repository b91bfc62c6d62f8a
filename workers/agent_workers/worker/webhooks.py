"""Calls a run's webhook, in the Standard Webhooks format."""

from __future__ import annotations

import asyncio
import json
import ssl
from datetime import UTC, datetime
from functools import cache

import httpx

from agent_core.models.failures import retry_after
from agent_core.support.concurrency import on_loop
from agent_core.support.ids import derived_id
from agent_core.values.response import RunStatus
from agent_workers.ledger import notifications, reads
from agent_workers.ledger.database import Ledger
from agent_workers.settings import Settings
from agent_workers.webhooks import WebhookPolicy
from agent_workers.worker.notifications import GiveUp, Notification, TryLater
from agent_workers.worker.webhook_secrets import sign

ANSWER_SECONDS = 15
"""The time limit for a call, from the DNS lookup to the last header of the response."""


def call_webhook(settings: Settings, ledger: Ledger, notification: Notification) -> None:
    run, about = notification.run, notification.about
    try:
        url = WebhookPolicy.of(settings).check(notification.to, run.tenant)
    except ValueError as refusal:
        raise GiveUp(str(refusal)) from None

    # The id and the body are the same on every try.
    body, now = _body(ledger, notification), datetime.now(UTC)
    # The time tells this entry from a lost one with the same number. A notification from release 0.1.0 has no time.
    entry = [str(about[name]) for name in ("entry", "time") if name in about]
    message_id = "msg_" + derived_id(run.tenant, run.run_id, str(run.id), *entry).replace("-", "")
    headers = {
        "content-type": "application/json",
        "user-agent": "agent-workers",
        "webhook-id": message_id,
        "webhook-timestamp": str(int(now.timestamp())),
        "webhook-signature": sign(settings, run.tenant, message_id, now, body),
    }
    answer = on_loop(_send(httpx.Request("POST", url, headers=headers, content=body), _tls())).result()
    if answer.status_code == httpx.codes.GONE:
        raise GiveUp(f"{url.host} answered 410: it wants no more.")
    if not answer.is_success:
        note = " Redirects aren't followed." if answer.is_redirect else ""
        raise TryLater(f"{url.host} answered {answer.status_code}.{note}", retry_after(answer.headers))


def _body(ledger: Ledger, notification: Notification) -> str:
    run, about = notification.run, notification.about
    happened = datetime.fromtimestamp(notifications.time_of(ledger, run, about["entry"]), UTC)
    metadata = reads.info(ledger, run.tenant, run.run_id).metadata
    data = {"run_id": run.run_id, "status": about["status"], "metadata": metadata, "error": about["error"]}
    if about["status"] == RunStatus.completed and reads.state(ledger, run).finish_reason == "length":
        data["finish_reason"] = "length"  # other bodies stay as they are, for receivers that refuse unknown fields
    return json.dumps({"type": f"run.{about['status'].lower()}", "timestamp": happened.isoformat(), "data": data})


async def _send(request: httpx.Request, tls: ssl.SSLContext) -> httpx.Response:
    """Sends the request, and returns the response without reading its body.

    It uses a bare transport, which unlike a client follows no redirect, uses no proxy and logs no URL.
    """
    try:
        async with asyncio.timeout(ANSWER_SECONDS), httpx.AsyncHTTPTransport(verify=tls) as transport:
            response = await transport.handle_async_request(request)
            await response.aclose()
            return response
    except TimeoutError:
        raise TryLater(f"{request.url.host} didn't answer within {ANSWER_SECONDS:g} s.") from None
    except httpx.ConnectError as error:
        raise TryLater(f"{request.url.host} can't be reached: {error}") from None
    except httpx.TransportError as error:  # its message may quote the response, at any length
        raise TryLater(f"{request.url.host} gave no proper answer ({type(error).__name__}).") from None


@cache
def _tls() -> ssl.SSLContext:
    return httpx.create_ssl_context()
