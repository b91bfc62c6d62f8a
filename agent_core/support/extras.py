"""Importing optional dependencies."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec


@contextmanager
def needs_extra(extra: str) -> Iterator[None]:
    """Wraps the import of an optional dependency, so that its absence names the install command."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(
            f"{error.name} is not installed. In your clone of agent-workers, run: pip install '.[{extra}]'",
            name=error.name,
        ) from error


def check_extra(extra: str, module: str) -> None:
    """Raises as `needs_extra` does, without the time that an import takes."""
    with needs_extra(extra):
        if find_spec(module) is None:
            raise ModuleNotFoundError(name=module)
