"""A team's members. Each has a slug, which is used in its transfer tool's name and in the path of its runs."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Iterable

from agent_core.definition.fields import Definition
from agent_core.models.portable_schema import LONGEST_TOOL_NAME
from agent_core.values.limits import Limits

TRANSFER = "transfer_task_to_"


def members(agent: Definition) -> dict[str, Definition]:
    found: dict[str, Definition] = {}
    for index, member in enumerate(agent.team or ()):
        unaccented = unicodedata.normalize("NFKD", member.name or "").strip().lower().replace(" ", "_")
        slug = re.sub(r"[^a-z0-9_]", "", unaccented)[: LONGEST_TOOL_NAME - len(TRANSFER)]
        slug = slug if slug.strip("_") else f"agent_{index}"
        if slug in found:
            raise ValueError(f"Two members of {_label(agent)} would both have the tool {TRANSFER}{slug}. Rename one.")
        found[slug] = member
    return found


def child_agents(agent: Definition) -> list[Definition]:
    """The agent's members and its `reasoning_agent`, which run as its child runs."""
    return [*members(agent).values(), *([agent.reasoning_agent] if agent.reasoning_agent else [])]


def with_descendants(agents: Iterable[Definition]) -> list[Definition]:
    """These agents and all that may run below them, each once."""
    found = list(agents)
    for agent in found:
        found += [child for child in child_agents(agent) if child not in found]
    return found


def check_team(agent: Definition, limits: Limits) -> None:
    """Refuses a cycle, and a team that is nested too deeply."""
    depths: dict[Definition, int] = {}

    def depth(leader: Definition, above: tuple[Definition, ...]) -> int:
        if leader in above:
            raise ValueError(f"The team has a cycle: {' -> '.join(map(_label, (*above, leader)))}.")
        if leader not in depths:
            depths[leader] = max((1 + depth(member, (*above, leader)) for member in child_agents(leader)), default=0)
        return depths[leader]

    limits = limits.overridden_by(agent.limits)
    limits.check("max_team_depth", f"The depth of the team of {_label(agent)}", depth(agent, ()))


def _label(agent: Definition) -> str:
    return repr(agent.name) if agent.name else "an unnamed agent"
