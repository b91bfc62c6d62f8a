"""Tool results on disk."""

from __future__ import annotations

import json
import logging
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from agent_core.support.files import write_atomically
from agent_core.tools.digest import digest
from agent_core.tools.fingerprint import Fingerprint
from agent_core.tools.function import Function
from agent_core.tools.results import ToolResult
from agent_core.values.limits import Limits

log = logging.getLogger(__name__)


def cached(function: Function, inputs: Callable[[], object], compute: Callable[[], Any], limits: Limits) -> Any:
    """Returns the stored result of this tool for these inputs, if it is fresh. Otherwise computes and stores it.

    The result of a call that changes its inputs or its tool's settings isn't stored, since a later call must do so too.
    """
    given, tool = digest(inputs()), Fingerprint(function.entrypoint or compute)
    key = digest([given, tool.value])
    path = Path(function.cache_dir or Path.home() / ".cache" / "agent-core") / function.name / key
    try:
        if time.time() - path.stat().st_mtime < function.cache_ttl:
            stored = json.loads(path.read_bytes())
            return stored if isinstance(stored, str) else ToolResult.from_dict(stored).value
    except (OSError, ValueError):
        pass
    try:
        value = compute()
    finally:
        is_unchanged = tool.still_holds()
    if (result := ToolResult.of(value, limits)).problem:
        return value
    try:
        if is_unchanged and digest(inputs()) == given:
            write_atomically(path, json.dumps(result.to_dict() if result.files else result.text))
    except OSError as error:  # the tool has already run, so return its result anyway
        log.warning("The result of %s wasn't cached: %s", function.name, error)
    return result.value
