"""The file through which other commands, and `Client()`, find the servers of a running `dev`."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from dotenv import dotenv_values, set_key
from filelock import FileLock, Timeout

from agent_workers.errors import SetupError
from agent_workers.settings import DEV_FILE, PREFIX, Settings

_LOCK = DEV_FILE.with_suffix(".lock")
"""Held while `dev` runs. A killed `dev` leaves its file behind, but the operating system releases this lock."""


def load_settings(**values: Any) -> Settings:
    """The settings. Raises if they point at the Redis of a `dev` that was killed, where a run would wait for ever."""
    settings = Settings(**values)
    if (
        DEV_FILE.is_file()
        and settings.redis == dotenv_values(DEV_FILE).get(f"{PREFIX}REDIS_URL")
        and not _dev_is_running()
    ):
        raise SetupError(
            f"{DEV_FILE} is left from a `dev` that was killed. Start `agent-workers dev` again, or delete the file."
        )
    return settings


@contextmanager
def claim_folder() -> Iterator[bool]:
    """Makes this process the only `dev` in the folder. Yields whether an earlier `dev` left its file behind."""
    DEV_FILE.parent.mkdir(exist_ok=True)
    with ExitStack() as stack:
        try:
            stack.enter_context(FileLock(_LOCK, timeout=0.5))  # `load_settings` may hold it for an instant
        except Timeout:
            raise SetupError(
                "`agent-workers dev` is running in this folder already. Use that one, or stop it."
            ) from None
        stack.callback(DEV_FILE.unlink, missing_ok=True)
        (DEV_FILE.parent / ".gitignore").write_text("*\n")  # the ledger holds prompts and answers
        was_left = DEV_FILE.exists()
        DEV_FILE.unlink(missing_ok=True)
        yield was_left


def publish(variables: dict[str, str]) -> None:
    """Writes the file atomically, so that no command reads half of it."""
    draft = DEV_FILE.with_suffix(".new")
    draft.write_text("")
    for name, value in variables.items():
        set_key(draft, name, value)
    draft.replace(DEV_FILE)


def _dev_is_running() -> bool:
    try:
        with FileLock(_LOCK, blocking=False):
            return False
    except Timeout:
        return True
