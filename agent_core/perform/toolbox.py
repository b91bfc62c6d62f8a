"""All the tools of one agent, in the order in which the model is told of them."""

from __future__ import annotations

import json
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

from agent_core.definition.fields import Definition, Tool
from agent_core.definition.team import TRANSFER, members
from agent_core.definition.tools import fixed_tools
from agent_core.perform import builtin_tools
from agent_core.perform.choose_tools import tools_of
from agent_core.perform.read_result import reader_named
from agent_core.perform.scope import Scope
from agent_core.tools.adoption import as_ours
from agent_core.tools.function import Function, as_function
from agent_core.tools.signature import BadArguments
from agent_core.tools.toolkit import Toolkit


class Toolbox:
    def __init__(self, agent: Definition, tools: Sequence[Tool] | None = None, *, reads_results: bool = False) -> None:
        """Without a step's `tools`, it lacks those that depend on the run.

        With `reads_results`, it ends with the tool that reads back what a cut has hidden.
        """
        self.functions: dict[str, Function] = {}
        self.instructions: list[str] = []
        self.members: dict[Function, tuple[str, Definition]] = {}
        self._definitions: dict[object, dict[str, Any]] = {}

        for item in [*map(as_ours, fixed_tools(agent) if tools is None else tools), *builtin_tools.enabled_for(agent)]:
            if isinstance(item, dict):
                self._definitions.setdefault(item.get("function", item).get("name", id(item)), item)
            elif isinstance(item, Toolkit):
                self.instructions += [item.instructions] if item.instructions and item.add_instructions else []
                for function in item.functions.values():
                    self._add(function)
            else:
                self._add(as_function(item))
        if agent.enable_agentic_memory:
            self._add(as_function(update_user_memory))
        for slug, member in members(agent).items():
            function = _transfer_tool(slug, member.name or slug, member.role, member._workflow)
            self.members[function] = slug, member
            self._add(function)
        self.reader = "read_cleared_result" if "read_result" in self._definitions else "read_result"
        """The name of the tool that reads back what a cut has hidden. It gives way to a tool of the user's."""
        if reads_results:
            self._add(reader_named(self.reader))

    @classmethod
    def of(cls, scope: Scope) -> Toolbox:
        """The tools that the run has at this point."""
        return cls(scope.agent, tools_of(scope), reads_results=scope.state.hides_results)

    @property
    def definitions(self) -> list[dict[str, Any]]:
        return list(self._definitions.values())

    @property
    def names(self) -> list[str]:
        return [name for name in self._definitions if isinstance(name, str)]

    def find(self, name: str) -> Function:
        if name not in self.functions:
            raise BadArguments(f"There is no tool {name!r}. The tools are: {', '.join(self.functions) or 'none'}.")
        return self.functions[name]

    def _add(self, function: Function) -> None:
        if function.name not in self._definitions:
            self._definitions[function.name] = function.definition
            self.functions[function.name] = function
            self.instructions += [function.instructions] if function.instructions and function.add_instructions else []


# The machine handles calls of these two tools itself. The functions only supply a schema and a description.


def update_user_memory(task: str) -> None:
    """Add to or change what you remember about the user, for later conversations.

    Args:
        task: What to remember, change or forget.
    """


def _transfer(task_description: str, expected_output: str, additional_information: str | None = None) -> None:
    """Hand over a task.

    Args:
        task_description: What to do, with all that is needed to do it.
        expected_output: What the result should look like.
        additional_information: Anything else that would help.
    """


@lru_cache(maxsize=1024)
def _transfer_tool(slug: str, name: str, role: str | None, workflow: Function | None) -> Function:
    description = f"Hand a task to {name}. {role or ''}".strip()
    if workflow and (schema := next(iter(workflow.properties.values()), None)):
        description += f" It is a program: task_description must be only its input, which fits {json.dumps(schema)}."
    return Function(TRANSFER + slug, description, entrypoint=_transfer)
