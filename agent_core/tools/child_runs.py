"""A tool's child runs: checking what it asks for, and reading back the responses."""

from __future__ import annotations

import copy
from collections.abc import Sequence
from typing import Any, TypedDict

from agent_core.support.keywords import check_keywords
from agent_core.tools.entry import Entry
from agent_core.tools.host import Runnable
from agent_core.values.inputs import read_input
from agent_core.values.limits import size_of
from agent_core.values.media import Audio, File, Image, Video
from agent_core.values.request import RunSpec
from agent_core.values.response import RunResponse, RunStatus, typed
from agent_core.values.shape import clean, explaining, require_json
from agent_core.values.state import Fan, Wait
from agent_core.values.waits import Duration, child_name, seconds_in

MOST_AT_ONCE = 1000
"""The most children of one `map` that are under way at a time. Each of those is an item in the run's state."""


class ChildOptions(TypedDict, total=False):
    """The options of a child run. Its user, context, filters and budgets are otherwise its parent's."""

    user_id: str | None
    context: dict[str, Any] | None
    knowledge_filters: dict[str, Any] | None
    retries: int | None
    timeout: Duration | None
    token_budget: int | None
    cost_budget: float | None
    images: Sequence[Image] | None
    audio: Sequence[Audio] | None
    videos: Sequence[Video] | None
    files: Sequence[File] | None


def run_children(
    entry: Entry, name: str, agent: Runnable | str, messages: list[Any], concurrency: int, options: ChildOptions
) -> list[RunResponse]:
    """The children's responses if they have all ended. Otherwise unwinds, so that the machine starts them."""
    check_keywords("a child run", options, ChildOptions)
    if isinstance(concurrency, bool) or not isinstance(concurrency, int) or concurrency < 1:
        raise ValueError(f"concurrency must be a whole number of at least 1, not {concurrency!r}.")
    if memo := entry.recall(name, agent if isinstance(agent, str) else getattr(agent, "name", None) or ""):
        if memo.value != len(messages):
            raise entry.refused(f"The wait {name!r} now has {len(messages):,} messages, not {memo.value:,}.")
        return [_response(entry.memos[child_name(name, index)].value, agent) for index in range(memo.value)]

    child, limits = entry.host.child_agent(agent, entry.call_id, name), entry.limits
    if not messages:
        return []
    limits.check("max_team_depth", "The depth of child runs", entry.depth + 1)
    limits.check_count("children", len(messages))
    inputs, size = [], 0
    for message in messages:
        inputs.append(read_input(limits, message, options, for_workflow=child.is_workflow).to_dict())
        limits.check_total("The sum of the children's messages", size := size + size_of(inputs[-1]))
    fan = Fan(count=len(inputs), concurrency=min(concurrency, MOST_AT_ONCE), options=_spec_fields(entry, options))
    raise entry.suspended(Wait(kind="child", name=name, about=child.name, fan=fan), inputs)


def _spec_fields(entry: Entry, options: ChildOptions) -> dict[str, Any]:
    given = {name: value for name, value in options.items() if name in RunSpec.model_fields and value is not None}
    if (timeout := options.get("timeout")) is not None:
        given["timeout"] = seconds_in("timeout", timeout)
    entry.limits.check_value("a child's options", given)
    require_json("a child's options", given)
    with explaining():
        spec = RunSpec.of(given, run_id="", session_id="")
    return {name: spec.context if name == "context" else clean(getattr(spec, name)) for name in given}


def _response(stored: dict[str, Any], agent: Runnable | str) -> RunResponse:
    response = RunResponse.from_dict(copy.deepcopy(stored))
    is_typed = response.status is RunStatus.completed and not isinstance(agent, str)
    return typed(response, getattr(agent, "response_model", None)) if is_typed else response
