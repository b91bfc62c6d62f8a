"""The options of `print_response`. They stand apart from `printing.py`, since rich is slow to import."""

from typing import TYPE_CHECKING, TypedDict, cast

from agent_core.values.options import RunOptions

if TYPE_CHECKING:
    from rich.console import Console


class Display(TypedDict, total=False):
    """How a run is drawn."""

    markdown: bool
    show_message: bool
    show_reasoning: bool
    show_full_reasoning: bool
    console: "Console | None"


class PrintOptions(RunOptions, Display, total=False): ...


PRINT_DEFAULTS: PrintOptions = {
    "stream_intermediate_steps": False,
    "markdown": False,
    "show_message": True,
    "show_reasoning": True,
    "show_full_reasoning": False,
    "console": None,
}


def run_options(options: PrintOptions) -> RunOptions:
    """The options that are for the run, and not for the display."""
    return cast(RunOptions, {name: value for name, value in options.items() if name not in Display.__annotations__})
