"""Fills the `{key}` placeholders in text that the agent's author wrote."""

from __future__ import annotations

import re
from collections import ChainMap

from agent_core.definition.fields import Definition


def fill(agent: Definition, text: str | None) -> str | None:
    """Replaces each known `{key}` with its value. It makes one pass, so braces inside a value are left alone."""
    if not text or not agent.add_state_in_messages:
        return text
    user = {} if agent.user_id is None else {"user_id": agent.user_id}
    values = ChainMap(agent.session_state or {}, agent.context or {}, agent.extra_data or {}, user)
    return re.sub(r"\{([^{}]+)\}", lambda found: str(values.get(found[1], found[0])), text)
