"""What a run was asked, as the user's UI message."""

from __future__ import annotations

from typing import Any

from agent_core import Message, RunResponse
from agent_core.models.roles import INSTRUCTING
from agent_core.prompts.history import own_messages
from agent_core.prompts.user import without_additions
from agent_core.values.files import Attachment
from agent_core.values.records import Said
from agent_core.values.request import RunInput
from agent_core.values.response import as_text
from agent_workers.gateway.ai_sdk.parts import Json, data_url
from agent_workers.ledger import reads, session_runs
from agent_workers.ledger.database import Ledger
from agent_workers.ledger.directory import Profile
from agent_workers.ledger.rows import Run

_UNKNOWN = "[The words of this message are no longer stored.]"


def ui_messages(ledger: Ledger, tenant: str, profile: Profile, run: Run | RunResponse, message_id: str) -> list[Json]:
    """The user's message, or none if the run was given no text and no file."""
    if isinstance(run, Run):
        text, media = _asked(ledger, profile, run)
    else:
        words = words_in(run, profile)
        text, media = _UNKNOWN if words is None else words, _stored_media(ledger, tenant, run)
    parts = [*map(_file, media), *([{"type": "text", "text": text}] if text else [])]
    return [{"id": message_id, "role": "user", "parts": parts}] if parts else []


def words_in(response: RunResponse, profile: Profile) -> str | None:
    """A session stores the message as the model was sent it. None if the agent's `user_message` replaced the words."""
    return None if profile.own_user_message else without_additions(_question(response).text)


def _asked(ledger: Ledger, profile: Profile, run: Run) -> tuple[str, list[Any]]:
    text = _words(reads.info(ledger, run.tenant, run.run_id).message, profile)
    state = reads.state(ledger, run)
    if state.input:  # no worker has turned the input into messages yet
        return text, [item for items in state.input.media.values() for item in items]
    if not _question(session_runs.response_so_far(ledger, run, state)).media:  # this reads no bytes
        return text, []
    said = [record.message for record in reads.records(ledger, run) if isinstance(record, Said)]
    return text, _question(RunResponse(messages=said)).media


def _words(message: Any, profile: Profile) -> str:
    """A workflow's message may be any JSON. An agent's may be a whole message, whose role isn't the user's."""
    if profile.is_workflow or isinstance(message, int | float):
        return as_text(message)
    given = RunInput(message=message)
    return "" if isinstance(given.message, Message) and given.message.role != "user" else given.text


def _stored_media(ledger: Ledger, tenant: str, response: RunResponse) -> list[Any]:
    if not _question(response).media:
        return []
    with ledger.translating_outages():
        whole = ledger.sessions.for_tenant(tenant).run(response.session_id, response.run_id)
    return _question(whole).media if whole else []


def _question(response: RunResponse) -> Message:
    asked = (message for message in own_messages(response) if message.role not in ("assistant", "tool", *INSTRUCTING))
    return next(asked, Message(role="user"))


def _file(media: Any) -> Json:
    file = Attachment.of(media)
    url = file.url or data_url(file.mime_type, file.content or b"")
    named = {"filename": media.filename} if media.filename else {}
    return {"type": "file", "mediaType": file.mime_type, "url": url, **named}
