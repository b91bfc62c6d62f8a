"""The models that we name, and what a model's id says about it."""

from __future__ import annotations

import os
import re

MODEL_VARIABLE = "AGENT_CORE_MODEL"

CURRENT = "gpt-6.2-sol"
"""The default at OpenAI. It takes tools only on the Responses API."""

ORIGINAL = "gpt-4o"
"""The default of release 0.1.0. Other servers keep getting it, since they may know their model by this name."""

# Azure spells GPT-3.5 "gpt-35", and the "chat" variants of GPT-5 answer at once.
_OPENAI_REASONER = r"o[134](?:mini|pro|preview)?|gpt-?(?:[5-9]|1\d)(?![\d.-]*-chat)"
_OTHER_REASONER = (
    r"gpt-oss|codex|deepseek-(?:r1[a-z\d]*|reasoner|flash|pro|v[4-9])|gemini-(?:2\.5-pro|[3-9])|qwq|magistral"
    r"|claude-[a-z]+-[5-9]"
    r"|(?<!non-)(?<!no-)(?:thinking|reasoning)"
)


def chosen_id() -> str:
    """The id in `AGENT_CORE_MODEL`, or "" if there is none."""
    return os.environ.get(MODEL_VARIABLE, "").strip()


def chosen_openai_id() -> str:
    """The same for OpenAI's classes, to which "openai:ID" is that id."""
    return re.sub(r"(?i)^openai(-chat|-responses)?\s*:\s*", "", chosen_id())


def is_reasoner(model_id: str) -> bool:
    """Whether the id is of a family that reasons by itself. It may have a prefix, such as "openai/"."""
    family = rf"(?<![a-z\d])(?:{_OPENAI_REASONER}|{_OTHER_REASONER})(?![a-z\d])"
    return re.search(family, model_id.lower()) is not None


def is_openais_reasoner(model_id: str) -> bool:
    """Whether this is OpenAI's own spelling of one of its reasoning models."""
    return re.match(rf"(?:{_OPENAI_REASONER})\b", model_id) is not None
