"""Holding a queue: while its flag is set in Redis, only the steps whose turn it is get a message.

Workers renew the flag while tenants compete. Dropping a step's message is always safe, since the ledger has the step.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from agent_workers.ledger.directory import ListNames
from agent_workers.ledger.planning import STARTED
from agent_workers.ledger.rows import Step
from agent_workers.transport.celery_formats import OFFER_MARK, STEP_MARK, list_name, list_names, step_message
from agent_workers.transport.pool import Command, RedisPool

_FLAG_SECONDS = 15
_QUIET_SECONDS = 10
"""A hold outlasts the competition by this long, since a tenant with a single run is often between two steps."""

_PUSH = "if redis.call('EXISTS', KEYS[1]) == 0 then redis.call('LPUSH', KEYS[2], ARGV[1]) end"

# The script takes only a list's oldest thousand messages, so that it never blocks Redis for long.
_RECALL = """
local oldest, kept = redis.call('LRANGE', KEYS[1], -1000, -1), {}
for _, message in ipairs(oldest) do
    if not message:find(ARGV[1], 1, true) or message:find(ARGV[2], 1, true) then kept[#kept + 1] = message end
end
if #kept < #oldest then
    redis.call('LTRIM', KEYS[1], 0, -#oldest - 1)
    for _, message in ipairs(kept) do redis.call('RPUSH', KEYS[1], message) end
end
return #oldest - #kept
"""


class Look(NamedTuple):
    held: set[str]
    quiet: set[str]
    """The held queues in which no worker has lately seen tenants compete."""
    backed_up: set[str]
    """The queues in which messages wait."""
    is_first: bool
    """No other worker has just looked at the same queues."""


def push(lists: ListNames, step: Step, parent_task: str | None) -> Command:
    """The command that sends a step's message, unless its queue is held."""
    to = list_name(lists, step.queue, step.rank)
    return "EVAL", _PUSH, 2, _flag(step.queue), to, step_message(step, parent_task)


def offer(lists: ListNames, step: Step) -> Command:
    """The command that sends a held step. All go to one list, so that none overtakes another tenant's."""
    return "LPUSH", list_name(lists, step.queue, STARTED), step_message(step, None, offered=True)


def look(pool: RedisPool, lists: ListNames, queues: Sequence[str], within: float, *, renew: bool) -> Look:
    pipe = pool.redis.pipeline(transaction=False)
    pipe.set(f"aw:looked:{','.join(queues)}", 1, nx=True, px=int(within * 1000))
    for queue in queues:
        pipe.ttl(_flag(queue)).exists(*list_names(lists, queue))
    for queue in queues if renew else ():
        pipe.expire(_flag(queue), _FLAG_SECONDS)
    is_first, *found = pipe.execute()
    seconds_left = {queue: left for queue, left in zip(queues, found[::2], strict=False) if left >= 0}
    quiet = {queue for queue, left in seconds_left.items() if left < _FLAG_SECONDS - _QUIET_SECONDS and not renew}
    backed_up = {queue for queue, lists_in_use in zip(queues, found[1::2], strict=False) if lists_in_use}
    return Look(set(seconds_left), quiet, backed_up, bool(is_first))


def hold(pool: RedisPool, lists: ListNames, queue: str) -> None:
    """Sets the queue's flag, and recalls the steps that were sent before it."""
    pool.redis.set(_flag(queue), 1, ex=_FLAG_SECONDS)
    recall(pool, lists, queue)


def recall(pool: RedisPool, lists: ListNames, queue: str) -> None:
    """Takes back the messages of the steps that were sent out of turn. Other tasks stay."""
    for name in list_names(lists, queue):
        while pool.redis.eval(_RECALL, 1, name, STEP_MARK, OFFER_MARK):
            pass


def let_go(pool: RedisPool, queue: str) -> bool:
    """Clears the queue's flag. Returns False if another worker has just done so."""
    return bool(pool.redis.delete(_flag(queue)))


def is_held(pool: RedisPool, queue: str) -> bool:
    return bool(pool.redis.exists(_flag(queue)))


def _flag(queue: str) -> str:
    return f"aw:held:{queue}"
