"""A run as the result of an MCP tool.

Some clients show their model only the text, and others only the structured content, so each tells the whole story.
"""

from __future__ import annotations

import base64
import json
import shlex
from collections.abc import Iterator
from contextlib import suppress
from typing import Any
from urllib.parse import quote

from fastapi import Request
from mcp import types
from pydantic import Field

from agent_core import RunStatus, ToolExecution
from agent_core.values.files import Attachment, FileInfo
from agent_core.values.response import CUT_SHORT, as_text
from agent_core.values.shape import Shape
from agent_workers.views import RunResult

GET_RESULT = "get_run_result"
LARGEST_EVENT = 1024 * 1024
"""The most bytes that the `mcp` package's client takes in one event of a stream, unless it is told otherwise."""
_ROOM_FOR_FILES = 700_000
_FIRST_WITH_AUDIO, _FIRST_WITH_LINKS = "2025-03-26", "2025-06-18"


class ReportedFile(FileInfo):
    """A file that one of the agent's tools returned."""

    url: str


class Report(Shape):
    run_id: str
    session_id: str
    status: RunStatus
    content: Any = Field(None, description="The answer, which is text or JSON. Of a paused run, its text so far.")
    note: str = Field(description="How the run stands, and how to go on.")
    files: list[ReportedFile] | None = None


def of(result: RunResult, request: Request, protocol: str) -> types.CallToolResult:
    run, base = result.response, str(request.base_url)
    media: list[Any] = [*run.images, *run.audio, *run.videos, *run.files] if result.is_settled else []
    stored = f"{base}v1/runs/{quote(run.run_id, safe='')}/files/"
    files = [(file, file.url or stored + quote(file.filename, safe="")) for file in map(Attachment.of, media)]
    report = Report(
        run_id=run.run_id,
        session_id=run.session_id,
        status=run.status,
        content=run.content if run.status in (RunStatus.completed, RunStatus.paused) else None,
        note=_note(result, base, request.state.caller.tenant),
        files=[ReportedFile(**dict(file.info), url=url) for file, url in files] or None,
    )
    standing = [
        report.note,
        *(f"File: {file}, at {file.url}" for file in report.files or ()),
        f"run_id: {run.run_id}\nsession_id: {run.session_id}\nstatus: {run.status}",
    ]
    texts = [types.TextContent(text=text) for text in (as_text(report.content), "\n".join(standing)) if text]
    return types.CallToolResult(
        content=[*texts, *_file_blocks(files, protocol)],
        structured_content=report.to_dict(),
        is_error=run.status in (RunStatus.error, RunStatus.cancelled),
    )


def how_to_get(run_id: str) -> str:
    return f"For the run's result, call {GET_RESULT} with the run_id {run_id}."


def _note(result: RunResult, base: str, tenant: str) -> str:
    run = result.response
    match run.status:
        case RunStatus.completed:
            ending = CUT_SHORT if run.finish_reason == "length" else "The run is complete."
            return f"{ending} To go on with this conversation, give its session_id."
        case RunStatus.error:
            return f"The run failed: {result.failure.text}" if result.failure else "The run failed."
        case RunStatus.cancelled:
            return "The run was cancelled."
        case RunStatus.paused:
            asked = " ".join(_question(tool) for tool in run.tools if tool.is_paused)
            path = f"runs/{quote(run.run_id, safe='')}"
            which = shlex.join([run.run_id, *(["--tenant", tenant] if tenant else [])])
            return (
                f"The run is paused until a person answers. {asked} Don't answer for them. Tell the user, who can "
                f"answer at {base}ui/{path}, with `agent-workers runs approve {which}`, or by "
                f"POST /v1/{path}/resume. The run then goes on. {how_to_get(run.run_id)}"
            )
        case RunStatus.pending:
            standing = "The run waits for a worker, or for an earlier run of its session to end."
        case _:
            standing = "The run is still going."
    return f"{standing} Calling the agent again would start a second run. {how_to_get(run.run_id)}"


def _question(tool: ToolExecution) -> str:
    if tool.question:
        return f"{tool.tool_name} asks: {tool.question}"
    if tool.requires_user_input:
        wanted = [field.name for field in tool.user_input_schema or () if field.value is None]
        return f"{tool} needs input: {', '.join(wanted)}."
    return f"{tool} needs {'approval' if tool.requires_confirmation else 'its result from outside'}."


def _file_blocks(files: list[tuple[Attachment, str]], protocol: str) -> Iterator[types.ContentBlock]:
    """Each file itself while there is room, and otherwise a link, if the client's version of the protocol has links."""
    room = _ROOM_FOR_FILES
    for file, url in files:
        if file.content is not None and len(file.content) <= room:
            block = _embedded(file, file.content, url, protocol)
            if (size := len(json.dumps(block.model_dump()))) <= room:
                room -= size
                yield block
                continue
        if protocol >= _FIRST_WITH_LINKS:
            yield types.ResourceLink(name=file.filename, uri=url, mime_type=file.mime_type, size=file.info.size)


def _embedded(file: Attachment, content: bytes, url: str, protocol: str) -> types.ContentBlock:
    mime_type, data = file.mime_type, base64.b64encode(content).decode()
    if file.can_be_seen:
        return types.ImageContent(data=data, mime_type=mime_type)
    if file.kind == "audio" and protocol >= _FIRST_WITH_AUDIO:
        return types.AudioContent(data=data, mime_type=mime_type)
    if mime_type.startswith("text/") or mime_type == "application/json":
        with suppress(UnicodeDecodeError):
            text = content.decode("utf-8-sig")
            return types.EmbeddedResource(resource=types.TextResourceContents(uri=url, mime_type=mime_type, text=text))
    return types.EmbeddedResource(resource=types.BlobResourceContents(uri=url, mime_type=mime_type, blob=data))
