"""What keeps the suite fast. None of it changes what a test checks."""

import gc
import os
import shutil
import tempfile
from pathlib import Path

import pytest

from tests.support import forkserver

_IN_MEMORY = Path("/dev/shm")
_ROOM_NEEDED = 4 * 2**30

_SLOWEST_FIRST = ("chaos", "transport", "celery", "failover", "proofs", "ui", "cli", "docs", "operations", "workers")
"""Folders with long files. One that started last would leave the other processes idle."""


def pytest_addoption(parser):
    parser.addoption("--no-fork", action="store_true", help="Start each Python program in a new interpreter.")


@pytest.hookimpl(tryfirst=True)
def pytest_configure(config):
    forkserver.enabled = not config.getoption("--no-fork")
    gc.set_threshold(50_000)  # The default, 700, suits a process that imports less.
    _keep_temporary_files_in_memory()


def _keep_temporary_files_in_memory():
    """SQLite waits for the disk at each commit, and each PostgreSQL server is a thousand files."""
    if "TMPDIR" in os.environ or not os.access(_IN_MEMORY, os.W_OK):
        return
    if shutil.disk_usage(_IN_MEMORY).free > _ROOM_NEEDED:
        tempfile.tempdir = os.environ["TMPDIR"] = str(_IN_MEMORY)


def pytest_collection_modifyitems(items):
    def place(item):
        folder = item.path.parent.name
        return _SLOWEST_FIRST.index(folder) if folder in _SLOWEST_FIRST else len(_SLOWEST_FIRST)

    items.sort(key=place)


@pytest.fixture(autouse=True, scope="module")
def short_garbage_collections():
    """One that walked all that earlier tests imported would stall every thread, on a busy machine for seconds."""
    gc.collect()
    gc.freeze()
