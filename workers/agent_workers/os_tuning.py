"""Linux and glibc settings for a worker or gateway that owns its process. They suit many threads that share one GIL."""

from __future__ import annotations

import ctypes
import os
import platform
import resource
from contextlib import suppress

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_ARENA_MAX = -1, -3, -8  # from glibc's malloc.h
_LARGE_BUFFER = 4 * 2**20


def share_one_heap() -> None:
    """Makes all threads share one malloc arena, which saves memory.

    glibc gives threads separate arenas so that they can allocate in parallel, which the GIL prevents anyway.
    """
    if platform.libc_ver()[0] == "glibc" and "MALLOC_ARENA_MAX" not in os.environ:
        ctypes.CDLL(None).mallopt(_M_ARENA_MAX, 1)


def release_large_buffers() -> None:
    """Makes glibc return large buffers to the system when they are freed.

    By default, once it has freed a buffer of an image's size, it puts later ones in the heap, which seldom shrinks
    again.
    """
    if platform.libc_ver()[0] == "glibc" and "MALLOC_MMAP_THRESHOLD_" not in os.environ:
        ctypes.CDLL(None).mallopt(_M_MMAP_THRESHOLD, _LARGE_BUFFER)
        ctypes.CDLL(None).mallopt(_M_TRIM_THRESHOLD, 2 * _LARGE_BUFFER)  # the ratio that glibc itself keeps


def allow_open_files(needed: int) -> int:
    """Raises the limit on open files, which is usually 1,024. Returns how many of those needed it now allows."""
    allowed, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    for wanted in (max(allowed, needed), most):  # macOS takes the first, and refuses its own hard limit
        with suppress(ValueError, OSError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, most))
            allowed = wanted
    return needed if allowed == resource.RLIM_INFINITY else min(allowed, needed)


def schedule_as_batch() -> None:
    """Stops Linux from preempting a running thread for one that has just woken, which would only wait for the GIL."""
    with suppress(AttributeError, OSError):  # not Linux, or a sandbox
        if os.sched_getscheduler(0) == os.SCHED_OTHER:
            os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))
