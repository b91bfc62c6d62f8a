"""The options of `print_response` and `cli_app`. They stand apart from `printing.py`, since rich is slow to import."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, TypedDict, cast

from agent_core.values.options import RunOptions

if TYPE_CHECKING:
    from rich.console import Console


class Display(TypedDict, total=False):
    """How a run is drawn."""

    show_tool_calls: bool | None
    show_message: bool
    show_reasoning: bool
    show_full_reasoning: bool
    console: "Console | None"


class PrintOptions(RunOptions, Display, total=False): ...


class ChatOptions(PrintOptions, total=False):
    user: str | None
    emoji: str | None
    exit_on: Sequence[str] | None


PRINT_DEFAULTS: PrintOptions = {
    "show_message": True,
    "show_reasoning": True,
    "show_full_reasoning": False,
    "console": None,
}


def run_options(options: PrintOptions) -> RunOptions:
    """The options that are for the run, and not for the display."""
    return cast(RunOptions, {name: value for name, value in options.items() if name not in Display.__annotations__})
