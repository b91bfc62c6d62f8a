"""Lets a step share a ledger statement with the other steps that need it at about the same time."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cache
from typing import Any, Concatenate, TypeVar

from agent_workers.ledger.database import Ledger
from agent_workers.worker.outages import RetryOnOutage
from agent_workers.worker.scheduler import shared

T = TypeVar("T")
Item = TypeVar("Item")


class Sharing:
    def __init__(self, ledger: Ledger, retry_on_outage: RetryOnOutage) -> None:
        @cache  # the scheduler puts together the items of one and the same function
        def for_many(statement: Callable[..., Any], *more: object) -> Callable[[list[Any]], Sequence[Any]]:
            return lambda items: retry_on_outage(statement, ledger, items, *more)

        self._for_many = for_many

    async def __call__(
        self, statement: Callable[Concatenate[Ledger, list[Item], ...], Sequence[T]], item: Item, *more: object
    ) -> T:
        result: T = await shared(self._for_many(statement, *more), item)
        return result
