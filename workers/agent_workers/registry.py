"""The agents that a worker offers, found by name."""

from __future__ import annotations

import importlib
import os
import sys
import traceback
from collections.abc import Iterable, Iterator
from pathlib import Path
from types import ModuleType

from dotenv import load_dotenv

from agent_core import Agent, Function
from agent_core.definition.fields import Definition
from agent_core.definition.models import models_of
from agent_core.definition.team import check_team, child_agents, with_descendants
from agent_core.definition.tools import likely_tools
from agent_core.values.limits import Limits
from agent_workers.errors import SetupError

DEFAULT_QUEUE = "agents"


class Registry:
    def __init__(self, agents: Iterable[Agent], limits: Limits) -> None:
        self.agents: dict[str, Agent] = {}
        for agent in agents:
            if not isinstance(agent, Agent) or not agent.name:
                raise SetupError(f"Workers need agents with a name, and got {agent!r}.")
            if self.agents.setdefault(agent.name, agent) is not agent:
                raise SetupError(f"Two agents are named {agent.name!r}. Rename one, or list those to offer in AGENTS.")
            try:
                check_team(agent, limits)
            except ValueError as error:
                raise SetupError(str(error)) from None

    @classmethod
    def load(cls, modules: list[str], limits: Limits) -> Registry:
        check_named(modules)
        export_dotenv()
        return cls([agent for name in modules for agent in _offered(_import(name), name)], limits)

    def check_models(self) -> None:
        """Raises a `SetupError` that names the agent, if a model lacks its API key or its extra."""
        for agent in self.all_agents():
            try:
                for model in models_of(agent):
                    model.check()
            except Exception as error:
                raise SetupError(f"Agent {agent.name!r}: {error}") from None

    def all_agents(self) -> list[Definition]:
        """All agents, including their members and reasoning agents."""
        return with_descendants(self.agents.values())

    @property
    def own_queues(self) -> list[str]:
        """The queues that a worker serves by default.

        Members' and tools' queues are left to workers that ask for them.
        """
        return sorted({DEFAULT_QUEUE, *(agent.queue for agent in self.agents.values())})

    @property
    def all_queues(self) -> list[str]:
        return sorted({DEFAULT_QUEUE, *(queue for agent in self.all_agents() for queue in _queues(agent))})


def check_named(modules: list[str]) -> None:
    if not modules:
        raise SetupError("No agents were named. Pass --agents MODULE, or set AGENT_WORKERS_AGENTS.")


def export_dotenv() -> None:
    """Loads `.env` into the environment, where models and users' code look for keys. Variables that are set stay."""
    load_dotenv(".env", encoding="utf-8-sig")


def _queues(agent: Definition) -> Iterator[str]:
    yield agent.queue
    for item in likely_tools(agent):
        # Reading a toolkit's `functions` may connect to a server, so only the functions that it already holds count.
        functions = getattr(item, "_functions", {}).values() or [item]
        yield from (each.queue for each in functions if isinstance(each, Function) and each.queue)


def _import(name: str) -> ModuleType:
    path = Path(name).absolute()
    folder, module = (path.parent, path.stem) if name.endswith(".py") else (Path.cwd(), name)
    if name.endswith(".py") and not path.is_file():
        raise SetupError(f"There is no file {name}.")
    if str(folder) not in sys.path:
        sys.path.insert(0, str(folder))
    try:
        imported = importlib.import_module(module)
    except (Exception, SystemExit) as error:
        frames = [frame for frame in traceback.extract_tb(error.__traceback__) if frame.name == "<module>"]
        where = f" ({os.path.relpath(frames[0].filename)}, line {frames[0].lineno})" if frames else ""
        if isinstance(error, ModuleNotFoundError) and not frames:
            raise SetupError(f"There is no module {name!r} in {folder}, or installed.") from None
        raise SetupError(f"{name} failed to import{where}: {type(error).__name__}: {error}") from error
    if name.endswith(".py") and Path(imported.__file__ or "").absolute() != path:
        raise SetupError(
            f"{name} has the same name as the module {module!r}, which is loaded already. Rename the file."
        )
    return imported


def _offered(module: ModuleType, name: str) -> list[Agent]:
    """The module's `AGENTS`, or else its named agents that aren't another's members."""
    if hasattr(module, "AGENTS"):
        if not isinstance(module.AGENTS, list | tuple):
            raise SetupError(f"AGENTS in {name} must be a list of agents.")
        return list(module.AGENTS)
    agents = [value for value in vars(module).values() if isinstance(value, Agent)]
    members = [member for agent in agents for member in child_agents(agent)]
    offered = [agent for agent in agents if agent.name and agent not in members]
    if not offered:
        raise SetupError(f"{name} offers no agent. Give an Agent a name, or list those to offer in AGENTS.")
    return offered
