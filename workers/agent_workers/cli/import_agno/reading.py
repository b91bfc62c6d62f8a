"""What the readers of Agno's rows share."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from pydantic import ValidationError

from agent_core.storage.imports import Left
from agent_core.values.options import check_name
from agent_core.values.shape import explain

Report = Callable[[str, str], None]
"""Takes something that is left, and the reason."""


@contextmanager
def leaving_unreadable() -> Iterator[None]:
    """Turns the errors of parsing and validating stored data into `Left`."""
    try:
        yield
    except ValidationError as error:
        raise Left(f"It can't be read: {explain(error)}") from None
    except ValueError as error:
        raise Left(f"It can't be read: {error}") from None
    except RecursionError:
        raise Left("It is nested too deeply.") from None


def require_id(what: str, value: str) -> str:
    """An id that workers would refuse isn't mended, because it might then be someone else's."""
    try:
        check_name(what, value)
    except (TypeError, ValueError) as error:
        raise Left(str(error)) from None
    return value
