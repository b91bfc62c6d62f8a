"""Closes the database connections that Django opens for tools. Celery closes only those of a task's own thread."""

from __future__ import annotations

import sys

from agent_core.support import concurrency


def close_with_threads() -> None:
    """Closes a thread's connections after each call, since most sync tools run outside their task's thread."""
    concurrency.thread_cleanups.add(_close_all)


def close_after_async_tools() -> None:
    """Closes a stale connection in asgiref's single thread, where the queries of all async tools run."""
    if _django_is_in_use():
        from asgiref.sync import sync_to_async
        from django.db import close_old_connections

        concurrency.on_loop(sync_to_async(close_old_connections)())


def _close_all() -> None:
    if _django_is_in_use():
        from django.db import connections

        connections.close_all()


def _django_is_in_use() -> bool:
    return "django.db" in sys.modules and bool(sys.modules["django.conf"].settings.configured)
