"""Tool results on disk."""

from __future__ import annotations

import hashlib
import json
import logging
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from agent_core.support.files import write_atomically
from agent_core.tools.function import Function
from agent_core.tools.results import ToolResult
from agent_core.values.limits import Limits

log = logging.getLogger(__name__)


def cached(function: Function, key: list[Any], compute: Callable[[], Any], limits: Limits) -> Any:
    """Returns the stored result for `key` if it is fresh. Otherwise calls `compute`, and stores its text and files."""
    digest = hashlib.sha256(json.dumps(key, sort_keys=True, default=str).encode()).hexdigest()
    path = Path(function.cache_dir or Path.home() / ".cache" / "agent-core") / function.name / digest
    try:
        if time.time() - path.stat().st_mtime < function.cache_ttl:
            stored = json.loads(path.read_bytes())
            return stored if isinstance(stored, str) else ToolResult.from_dict(stored).value
    except (OSError, ValueError):
        pass
    if (result := ToolResult.of(value := compute(), limits)).problem:
        return value
    try:
        write_atomically(path, json.dumps(result.to_dict() if result.files else result.text))
    except OSError as error:  # the tool has already run, so return its result anyway
        log.warning("The result of %s wasn't cached: %s", function.name, error)
    return result.value
