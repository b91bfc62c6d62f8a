"""Writes a description for each of 200 items. Each is a run of its own, and one that fails doesn't stop the rest.

In one process, for the first three:

    python examples/catalogue.py 3

On workers, in two terminals. It makes 200 model calls:

    agent-workers dev --agents examples/catalogue.py
    agent-workers run describe_catalogue 200
"""

import sys

from agent_core import Agent, RunStatus, ToolContext, workflow

COLOURS = ["black", "blue", "brown", "cream", "green", "grey", "orange", "red", "white", "yellow"]
SIZES = ["small", "medium", "large", "extra large"]
KINDS = ["teapot", "kettle", "mug", "jug", "bowl"]


def load_items(count: int) -> list[str]:
    """Stands in for a query."""
    return [f"{size} {colour} {kind}" for colour in COLOURS for size in SIZES for kind in KINDS][:count]


copywriter = Agent(
    name="copywriter",
    instructions="Describe this item for a kitchenware shop, in one sentence.",
    retries=2,
)


@workflow
def describe_catalogue(count: int, context: ToolContext) -> dict[str, dict[str, str]]:
    """Describe that many items of the catalogue."""
    # In a step, so that the list is the same when the function starts again to read the responses.
    items = context.step("load", load_items, count)
    report: dict[str, dict[str, str]] = {"described": {}, "failed": {}}
    for item, response in zip(items, context.map(copywriter, items, concurrency=20), strict=True):
        report["described" if response.status is RunStatus.completed else "failed"][item] = response.content
    return report


if __name__ == "__main__":
    describe_catalogue.print_response(sys.argv[1] if sys.argv[1:] else "3")
