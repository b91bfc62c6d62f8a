"""Reads the files that a run's input names, in the process of the caller who named them."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, TypeVar

from agent_core.values.limits import Limits
from agent_core.values.messages import MEDIA_FIELDS, Message
from agent_core.values.request import RunInput, parse_input
from agent_core.values.shape import Shape

S = TypeVar("S", bound=Shape)


def read_input(limits: Limits, message: Any, options: Mapping[str, Any], *, for_workflow: bool = False) -> RunInput:
    """Validates the input, reads its files, and checks it against the limits."""
    given = with_files_read(parse_input(limits, message, options, for_workflow=for_workflow))
    given.check(limits)
    return given


def with_files_read(given: S) -> S:
    """A copy of a `RunInput` or a `RunRequest` whose media hold bytes instead of paths."""
    fields = vars(given)
    read = {name: [item.loaded() for item in fields[name]] for name in ("messages", *MEDIA_FIELDS) if fields[name]}
    message = fields["message"]
    return given.model_copy(update={**read, "message": message.loaded() if isinstance(message, Message) else message})
