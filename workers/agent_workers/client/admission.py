"""Checks a request, and turns it into what the ledger accepts."""

from __future__ import annotations

import hashlib
import json
import operator
from binascii import hexlify
from typing import Any

from agent_core.definition.checks import check_context
from agent_core.definition.fields import Definition
from agent_core.definition.models import needs_price
from agent_core.observability import monitoring
from agent_core.prompts.history import pair_tool_results
from agent_core.prompts.user import user_message
from agent_core.support.ids import new_id
from agent_core.values.limits import Limits
from agent_core.values.messages import Message
from agent_core.values.request import RunInput, RunSpec, StateChanges
from agent_core.values.shape import clean, require_json
from agent_core.values.state import RunState
from agent_workers.client.request import JSON_OPTIONS, RunRequest
from agent_workers.ledger import texts
from agent_workers.ledger.directory import Profile
from agent_workers.ledger.submit import Submission
from agent_workers.settings import Settings
from agent_workers.views import RequestSummary
from agent_workers.webhooks import WEBHOOK, WebhookPolicy

_TIMESTAMP = {"created_at"}
_PIECE_BYTES = 65_536
_PLAIN_AGENT = Definition()


def submission(
    request: RunRequest, profile: Profile, tenant: str, settings: Settings, run_id: str | None
) -> Submission:
    """Checks a request, and builds the `Submission` for the ledger.

    The limits are those that the agent's workers have registered. If they have registered none, the client's `settings`
    apply.

    `run_id` is the id for a new run. It isn't part of the request, so a request that repeats an idempotency key may
    come with a different one.
    """
    limits, run_id = profile.limits or settings, request.run_id or run_id
    limits.check_depth("the message", request.message)
    limits.check_value("the tenant", tenant)
    # Until a worker has registered the agent, only the message can show that it is a workflow.
    is_workflow = profile.is_workflow or (profile.limits is None and isinstance(request.message, int | float))
    if not is_workflow:
        require_no_path(request)
    given = request.input(limits, for_workflow=is_workflow)
    extras = {name: storable(name, getattr(request, name), limits) for name in JSON_OPTIONS}
    check_context(profile.context_keys, request.context, limits)
    if request.session_state:
        if request.on_busy == "steer":
            raise ValueError("A message that steers may join a run that is under way, so it takes no session_state.")
        limits.check_value("session_state", request.session_state)
        given.state_changes = StateChanges(values=request.session_state)
    if request.cost_budget is not None and profile.unpriced_model:
        raise needs_price(profile.unpriced_model)
    if request.start_at and request.on_busy != "queue":
        raise ValueError("A run with start_at joins its session's queue when it starts, so it takes no on_busy.")
    if request.webhook is not None:
        (profile.webhooks or WebhookPolicy.of(settings)).check(request.webhook, tenant)

    spec = RunSpec.of(
        vars(request) | extras,
        run_id=run_id or new_id(),
        session_id=request.session_id or new_id(),
        new_session=request.session_id is None,
        user_id=request.user_id or profile.user_id,
        tenant=tenant,
        stream=profile.stream if request.stream is None else request.stream,
        trace=monitoring.current_context() or None,
    )
    tags = list(dict.fromkeys(request.tags or ()))
    message = request.message if isinstance(request.message, dict) else given.message
    message = message if given.data is None else json.loads(given.data)
    message = message or texts.latest_words(given.messages or ()) or message
    return Submission(
        agent=profile.name,
        queue=profile.queue,
        state=RunState.begin(spec, given),
        summary=RequestSummary(message=clean(message), metadata=extras["metadata"] or {}, tags=tags),
        priority=request.priority,
        on_busy=request.on_busy,
        start_at=request.start_at,
        correction=as_correction(given) if request.on_busy == "steer" and not is_workflow else None,
        limits=limits,
        tags=tags,
        notifications={WEBHOOK: request.webhook} if request.webhook else {},
        idempotency_key=request.idempotency_key,
        fingerprint=_fingerprint(profile.name, request) if request.idempotency_key or run_id else None,
    )


def require_no_path(request: RunRequest) -> None:
    if request.names_a_path():
        raise ValueError("Media must have content or a url here: a server never opens a caller's filepath.")


def as_correction(given: RunInput) -> list[Message]:
    """The input as messages for a run that is under way."""
    first = user_message(_PLAIN_AGENT, given, None, operator.call)
    if not (messages := pair_tool_results([*([first] if first else []), *(given.messages or ())])):
        raise ValueError("There is no message to send.")
    return messages


def storable(name: str, values: dict[str, Any] | None, limits: Limits) -> dict[str, Any] | None:
    """Checks a JSON option, and replaces the characters that the ledger can't store."""
    if values is None:
        return None
    limits.check_value(name, values)
    require_json(name, values)
    return clean(values)


def _fingerprint(agent: str, request: RunRequest) -> str:
    """A hash that tells a repeated request from a different one. It ignores when the messages were created."""
    fields = clean(
        request.model_dump(exclude={"message": True, "messages": {"__all__": _TIMESTAMP}}, exclude_none=True)
    )
    message = request.message
    fields["message"] = clean(message.model_dump(exclude=_TIMESTAMP) if isinstance(message, Message) else message)
    digest, media, mark = hashlib.sha256(), list[bytes](), new_id()

    def as_text(value: object) -> str:
        if not isinstance(value, bytes):
            return str(value)
        media.append(value)
        return mark

    # The hash covers the JSON with its media in hex. We feed it in pieces, since building that text whole would take
    # six times the memory.
    texts = json.dumps([agent, fields], sort_keys=True, default=as_text).split(mark)
    for text, content in zip(texts, [*media, b""], strict=True):
        digest.update(text.encode())
        for start in range(0, len(content), _PIECE_BYTES):
            digest.update(hexlify(content[start : start + _PIECE_BYTES]))
    return digest.hexdigest()
