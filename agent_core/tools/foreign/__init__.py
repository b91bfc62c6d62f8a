"""The tools of Agno and LangChain, read as the options of a `Function`. Neither library is ever imported."""

from __future__ import annotations

from typing import Any

from agent_core.tools.foreign import shapes


def options_of(item: object) -> dict[str, Any] | None:
    """The fields of the `Function` that does what another library's tool does. None for anything else."""
    if shapes.fits(item, shapes.LangChainTool):
        from agent_core.tools.foreign import langchain

        return langchain.options_of(item)
    if shapes.fits(item, shapes.AgnoFunction) or shapes.is_written_for_agno(item):
        from agent_core.tools.foreign import agno

        return agno.options_of(item)
    return None


def advice_on(item: object) -> str:
    """What to do instead, for a toolkit that was given where one tool belongs."""
    if not shapes.fits(item, shapes.AgnoToolkit, shapes.LangChainToolkit):
        return ""
    tools = "list(toolkit.functions.values())" if shapes.fits(item, shapes.AgnoToolkit) else "toolkit.get_tools()"
    return f" Give a toolkit to the agent as it is, or add options to its tools, which are {tools}."


def as_our_error(error: BaseException) -> BaseException:
    """Our `RetryAgentRun` or `StopAgentRun` in place of Agno's. Any other exception is returned as it is."""
    if not shapes.has(error, "stop_execution", "user_message", "agent_message", "messages"):
        return error
    from agent_core.tools.foreign import agno_values

    return agno_values.steering(error)
