"""`cli_app`'s side of a chat in the terminal: the prompt, and when the chat ends."""

from __future__ import annotations

from collections.abc import Callable
from typing import cast

from agent_core.local.print_options import ChatOptions, PrintOptions

_EXIT_ON = ("exit", "quit", "bye")


def read_options(options: ChatOptions) -> tuple[Callable[[], str | None], PrintOptions]:
    """Returns a function that reads the next message, or None at the chat's end, and the options for printing."""
    from rich.console import Console  # rich is slow to import
    from rich.emoji import Emoji
    from rich.text import Text

    console = options.get("console") or Console()
    speaker = [Emoji.replace(options.pop("emoji", None) or ""), options.pop("user", None) or "User"]
    prompt = Text(f"{' '.join(filter(None, speaker))}: ", style="bold")
    exit_on = options.pop("exit_on", None) or _EXIT_ON

    def ask() -> str | None:
        try:
            while not (message := console.input(prompt).strip()):
                pass
        except EOFError:
            return None
        return None if message in exit_on else message

    return ask, cast(PrintOptions, options)
