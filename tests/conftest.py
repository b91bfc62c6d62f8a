import gc
import logging
import signal

import pytest

pytest_plugins = ["tests.support.drivers", "tests.support.fixtures", "tests.support.fleet"]

# A shell's background job ignores SIGINT, and so would the programs to which tests send it.
signal.signal(signal.SIGINT, signal.default_int_handler)


class Loggers(dict):
    """pytest walks them before each phase of a test, while a worker's thread may be adding one."""

    def values(self):
        return list(super().values())


logging.root.manager.loggerDict = Loggers(logging.root.manager.loggerDict)


@pytest.fixture(autouse=True, scope="module")
def short_garbage_collections():
    """One that walked all that earlier tests imported would stall every thread, on a busy machine for seconds."""
    gc.collect()
    gc.freeze()
