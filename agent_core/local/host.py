"""Where a run in one process keeps its memos, and the agents of its children."""

from __future__ import annotations

from collections.abc import Mapping

from agent_core.definition.fields import Definition, is_workflow
from agent_core.definition.team import check_team
from agent_core.run.decision import Decision
from agent_core.tools.host import ChildAgent, Host, Runnable
from agent_core.values.limits import Limits
from agent_core.values.waits import Memo


class LocalHost(Host):
    def __init__(self, stored: dict[str, dict[str, Memo]], limits: Limits, parent: LocalHost | None) -> None:
        self.stored, self._limits = stored, limits
        self.agents: dict[tuple[str | None, str], Definition] = parent.agents if parent else {}
        """The agent of each wait for children in the whole tree, by call and name. No snapshot can hold these."""

    def memos(self, call_id: str) -> Mapping[str, Memo]:
        return self.stored.get(call_id, {})

    def keep(self, memo: Memo, title: str = "", seconds: float = 0) -> bool:
        self.stored.setdefault(memo.call_id, {})[memo.name] = memo
        return True

    def child_agent(self, agent: Runnable | str, call_id: str, wait_name: str) -> ChildAgent:
        if not isinstance(agent, Definition):
            raise ValueError(f"In one process a child run needs the Agent itself, not {agent!r}. Names need workers.")
        check_team(agent, self._limits)
        self.agents[call_id, wait_name] = agent
        return ChildAgent(agent.name or "", is_workflow(agent))

    def apply(self, decision: Decision) -> None:
        for memo in decision.forgotten:
            self.stored.get(memo.call_id, {}).pop(memo.name, None)
        for memo in decision.memos:
            self.keep(memo)
