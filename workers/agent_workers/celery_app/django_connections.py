"""Closes the connections that Django opens for tools. Celery itself sees only to those of a task's own thread."""

from __future__ import annotations

import sys

from agent_core.support import concurrency


def close_with_threads() -> None:
    """Most sync tools run in a thread beside their task's."""
    concurrency.thread_cleanups.add(_close_all)


def close_after_async_tools() -> None:
    """Their queries all run in one thread of asgiref's, whose connection would stay open, and go stale."""
    if _is_in_use():
        from asgiref.sync import sync_to_async
        from django.db import close_old_connections

        concurrency.on_loop(sync_to_async(close_old_connections)())


def _close_all() -> None:
    if _is_in_use():
        from django.db import connections

        connections.close_all()


def _is_in_use() -> bool:
    return "django.db" in sys.modules and bool(sys.modules["django.conf"].settings.configured)
