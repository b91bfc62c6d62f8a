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

log = logging.getLogger(__name__)


def cached(function: Function, key: list[Any], compute: Callable[[], Any]) -> Any:
    """Returns the stored result for `key` if it is fresh. Otherwise calls `compute`, and stores its result as text."""
    digest = hashlib.sha256(json.dumps(key, sort_keys=True, default=str).encode()).hexdigest()
    path = Path(function.cache_dir or Path.home() / ".cache" / "agent-core") / function.name / digest
    try:
        if time.time() - path.stat().st_mtime < function.cache_ttl:
            return json.loads(path.read_bytes())
    except (OSError, ValueError):
        pass
    result = str(compute())
    try:
        write_atomically(path, json.dumps(result))
    except OSError as error:  # the tool has already run, so return its result anyway
        log.warning("The result of %s wasn't cached: %s", function.name, error)
    return result
