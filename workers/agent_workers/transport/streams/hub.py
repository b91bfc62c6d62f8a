"""Reads every stream that this process is watching, with at most two threads and two connections.

An XREAD names all of its streams, and must be sent again after each reply. So that a token doesn't cost as much as
there are streams, one thread reads the lively streams, and a second reads the quiet ones once there are many.
"""

from __future__ import annotations

import math
import secrets
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import redis

from agent_workers.transport.pool import RedisPool
from agent_workers.transport.streams.wire import Fields

Messages = list[tuple[bytes, Fields]]
_Since = dict[str, bytes]
"""For each stream's key, the id after which to read."""

_BLOCK_SECONDS = 2
_PAUSE_SECONDS = 0.5
_LINGER_SECONDS = 0.25
"""How long a thread with no stream left waits for another, since a caller often awaits many runs in turn."""
_PAGE = 500
_START = b"0-0"
_FEW = 50
"""Up to this many streams, a read is so cheap that they all count as lively."""
_LIVELY_SECONDS: float = 3
_REST_SECONDS = 25e-6
"""The rest after a read of more than a few streams, for each of them. It bounds the share of a core that reads take."""


@dataclass(eq=False, slots=True)
class Watch:
    key: str
    deliver: Callable[[Messages], None]
    """Called from a thread of the hub, so it must not block."""
    until: Callable[[Fields], bool] | None = None
    """Picks the one message that is awaited. Only its batch is delivered, and the watch is then removed."""
    is_over: bool = False
    """That message has come."""
    seen: tuple[int, ...] = (0, 0)


class Hub:
    """Its threads run only while they have streams to read. A forked child needs its own hub."""

    def __init__(self, pool: RedisPool) -> None:
        self._pool = pool
        self._lock = threading.Lock()
        self._added = threading.Condition(self._lock)
        self._watches: dict[str, set[Watch]] = {}
        self._removed: list[Watch] = []
        self._since: _Since = {}
        self._lively: dict[str, float] = {}
        """When each lively stream last had a message or a new watch."""
        self._reads_lively = self._reads_quiet = self._has_rung = False
        self._bell, self._bell_since = f"aw:bell:{secrets.token_hex(8)}", _START
        """A private stream. Writing to it ends the read of the lively streams, so that the next includes new ones."""

    def add(self, watch: Watch) -> None:
        """A watch that is added again goes on after the messages that it has seen."""
        with self._lock:
            self._drop_removed()
            watch.is_over = False
            self._watches.setdefault(watch.key, set()).add(watch)
            self._since[watch.key], self._lively[watch.key] = _START, time.monotonic()
            if not self._reads_lively:
                self._start(self._lively_streams)
                self._reads_lively = True
                return
            self._added.notify()
            if self._has_rung:  # asked here, since a thread that was lingering clears it as soon as it wakes
                return
        self._ring()

    def remove(self, watch: Watch) -> None:
        """Never waits for the lock, since the collector may close an abandoned reader in the thread that holds it."""
        self._removed.append(watch)
        if self._lock.acquire(blocking=False):
            try:
                self._drop_removed()
            finally:
                self._lock.release()

    def _drop_removed(self) -> None:
        while self._removed:
            watch = self._removed.pop()
            if (watches := self._watches.get(watch.key)) is None:
                continue
            watches.discard(watch)
            if not watches:
                del self._watches[watch.key], self._since[watch.key]
                self._lively.pop(watch.key, None)

    def _ring(self) -> None:
        with self._lock:
            had_rung, self._has_rung = self._has_rung, True
        if not had_rung:
            self._pool.send([("XADD", self._bell, "MAXLEN", 1, "*", "ring", 1), ("EXPIRE", self._bell, 10)])

    def _lively_streams(self) -> _Since | None:
        with self._lock:
            self._drop_removed()
            if not self._watches:
                self._has_rung = True  # no read is under way, so `add` needs no bell
                self._added.wait(_LINGER_SECONDS)
            self._reads_lively, self._has_rung = bool(self._watches), False
            has_room = self._pool.redis.connection_pool.max_connections > 2  # one for each thread, and one for writes
            if len(self._lively) > _FEW and has_room and not self._reads_quiet:
                self._start(self._quiet_streams)
                self._reads_quiet = True
            since = {key: self._since[key] for key in self._lively}
            return since | {self._bell: self._bell_since} if self._reads_lively else None

    def _quiet_streams(self) -> _Since | None:
        """Takes over the lively streams that have gone quiet. Only this does so, so no stream is ever left unread."""
        with self._lock:
            lately = time.monotonic() - _LIVELY_SECONDS
            self._lively = {key: moment for key, moment in self._lively.items() if moment > lately}
            since = {key: last for key, last in self._since.items() if key not in self._lively}
            self._reads_quiet = bool(since) or len(self._lively) > _FEW
            return since if self._reads_quiet else None

    def _start(self, streams: Callable[[], _Since | None]) -> None:
        threading.Thread(target=self._read, args=(streams,), name="agent-workers-hub", daemon=True).start()

    def _read(self, streams: Callable[[], _Since | None]) -> None:
        """Reads until `streams` gives None."""
        connections = self._pool.redis.connection_pool
        while True:
            with suppress(redis.RedisError, OSError, ValueError):  # meanwhile, readers follow the ledger
                connection = connections.get_connection()
                try:
                    while (since := streams()) is not None:
                        self._read_once(connection, since)
                    return
                finally:
                    connections.release(connection)
            self._start_over()
            time.sleep(_PAUSE_SECONDS)
            if streams() is None:
                return

    def _read_once(self, connection: Any, since: _Since) -> None:
        if not since:
            return time.sleep(_PAUSE_SECONDS)
        reply, woke_any = self._xread(connection, since), False
        for key, messages in reply:
            woke_any |= self._deliver(key.decode(), since[key.decode()], messages)
        if woke_any:
            self._ring()
        if reply and len(since) > _FEW:
            time.sleep(len(since) * _REST_SECONDS)
        return None

    def _xread(self, connection: Any, since: _Since) -> Any:
        """Sends XREAD directly. redis-py's retry would reconnect silently, but the caller must know of it."""
        block_ms = math.ceil(min(_BLOCK_SECONDS, self._pool.link.timeout / 2) * 1000)
        connection.send_command("XREAD", "COUNT", _PAGE, "BLOCK", block_ms, "STREAMS", *since, *since.values())
        return self._pool.redis.parse_response(connection, "XREAD") or ()

    def _deliver(self, key: str, since: bytes, messages: Messages) -> bool:
        """Gives each watch the messages that it hasn't seen. True if the stream was quiet until now."""
        with self._lock:
            if key == self._bell:
                self._bell_since = messages[-1][0]
            if self._since.get(key) != since:  # a new watch needs earlier messages, or the other thread was first
                return False
            for watch in self._watches[key]:
                self._pass_on(watch, messages)
            was_quiet = key not in self._lively
            self._since[key], self._lively[key] = messages[-1][0], time.monotonic()
            return was_quiet

    def _pass_on(self, watch: Watch, messages: Messages) -> None:
        if not (unseen := [message for message in messages if position(message[0]) > watch.seen]):
            return
        watch.seen = position(unseen[-1][0])
        if watch.until is None:
            watch.deliver(unseen)
        elif any(watch.until(fields) for _, fields in unseen):
            watch.is_over = True
            self._removed.append(watch)
            watch.deliver(unseen)

    def _start_over(self) -> None:
        """Has every stream read from its start again. Readers drop what they have seen.

        Resuming wouldn't be safe: a new connection may lead to a new master, whose ids may be lower than the old
        master's last.
        """
        with self._lock:
            self._since, self._bell_since = dict.fromkeys(self._since, _START), _START
            for watches in self._watches.values():
                for watch in watches:
                    watch.seen = (0, 0)


def position(message_id: bytes | str) -> tuple[int, ...]:
    return tuple(map(int, message_id.split(b"-") if isinstance(message_id, bytes) else message_id.split("-")))
