"""What a tool on a worker needs from the ledger, to make steps and to wait."""

from __future__ import annotations

import time
from collections.abc import Callable, Mapping
from typing import Any

from agent_core.tools.host import ChildAgent, Host, Runnable
from agent_core.values.options import is_name
from agent_core.values.waits import Memo
from agent_workers.ledger import directory, memos, reads
from agent_workers.ledger.claims import Claim
from agent_workers.ledger.database import Ledger
from agent_workers.ledger.memos import ToolStep
from agent_workers.worker.outages import RetryOnOutage


class LedgerHost(Host):
    has_signals = True

    def __init__(self, ledger: Ledger, claim: Claim, retry: RetryOnOutage, keep: Callable[[ToolStep], bool]) -> None:
        self._ledger, self._claim, self._retry, self._keep = ledger, claim, retry, keep
        self._claimed_at = time.monotonic()

    def now(self) -> float:
        """The time on the database's clock, which is the one that the sweeper goes by."""
        return (self._claim.step.started_at or 0) + time.monotonic() - self._claimed_at

    def metadata(self) -> dict[str, Any]:
        return self._retry(reads.info, self._ledger, self._claim.run.tenant, self._claim.step.root_run_id).metadata

    def memos(self, call_id: str) -> Mapping[str, Memo]:
        return self._retry(memos.of_call, self._ledger, self._claim.run, call_id)

    def keep(self, memo: Memo, title: str, seconds: float) -> bool:
        return self._keep(ToolStep(self._claim, memo, title, seconds))

    def child_agent(self, agent: Runnable | str, call_id: str, wait_name: str) -> ChildAgent:
        name = agent if isinstance(agent, str) else getattr(agent, "name", None)
        profile = self._retry(self._profile, name) if isinstance(name, str) and is_name(name) else None
        if profile is None:
            raise ValueError(
                f"No worker has registered {name or agent!r}, so it can't run as a child. "
                "Give it a name, and add it to the module given to --agents, or to its AGENTS."
            )
        return ChildAgent(profile.name, profile.is_workflow)

    def _profile(self, name: str) -> directory.Profile | None:
        with self._ledger.connect() as connection:
            return directory.profile(connection, name)
