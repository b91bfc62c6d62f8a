"""Connecting to the ledger and Redis, and checking the fleet before a submit."""

from __future__ import annotations

from contextlib import closing

from agent_workers.cli.shared.dev_file import load_settings
from agent_workers.cli.shared.output import remark
from agent_workers.client.direct import DirectBackend
from agent_workers.errors import UnknownAgent
from agent_workers.inspection.waiting import missing_worker
from agent_workers.ledger import fleet


def connect(tenant: str) -> closing[DirectBackend]:
    return closing(DirectBackend(load_settings(), tenant))


def check_fleet(backend: DirectBackend, agent: str) -> None:
    """Raises if Redis is down or the agent is unknown, and warns if no live worker would take its runs.

    A program may submit before its workers have started, but a person would rather hear at once that nothing will run.
    """
    backend.broker.check()
    if not backend.agents():
        raise UnknownAgent(
            f"No worker has registered agent {agent!r}, or any other. Start one: agent-workers worker --agents MODULE"
        )
    if advice := missing_worker(fleet.alive(backend.ledger), backend.shared.profile(agent).queue, agent):
        remark(f"Waiting: {advice}", "yellow")
