"""Lets a step share a ledger statement with the other steps that need it at about the same time."""

from __future__ import annotations

import logging
from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import Any, Concatenate, TypeVar

from agent_workers.errors import Unavailable
from agent_workers.ledger import reads
from agent_workers.ledger.database import Ledger
from agent_workers.worker.outages import RetryOnOutage
from agent_workers.worker.scheduler import shared

log = logging.getLogger(__name__)

T = TypeVar("T")
Item = TypeVar("Item")


class Sharing:
    def __init__(self, ledger: Ledger, retry_on_outage: RetryOnOutage) -> None:
        self._ledger, self._retry_on_outage = ledger, retry_on_outage
        # The scheduler puts together the items of one and the same function.
        self._for_many = cache(lambda *arguments: partial(self._run, *arguments))

    async def __call__(
        self, statement: Callable[Concatenate[Ledger, list[Item], ...], Sequence[T]], item: Item, *more: object
    ) -> T | None:
        """None if the statement has failed. The caller then does the work alone, as when it was passed over."""
        result: T | None = await shared(self._for_many(statement, more), item)
        return result

    def _run(self, statement: Callable[..., Sequence[Any]], more: tuple[Any, ...], items: list[Any]) -> Sequence[Any]:
        """A statement is never tried again: the fault may be one run's, and every step would wait for it."""
        try:
            return statement(self._ledger, items, *more)
        except Unavailable:
            self._retry_on_outage(reads.ping, self._ledger)  # or each step would take a thread to wait in
        except Exception as error:
            log.debug("%s failed for %d steps with %s", statement.__name__, len(items), type(error).__name__)
        return [None] * len(items)
