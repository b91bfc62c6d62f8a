import gc
import signal

pytest_plugins = ["tests.support.drivers", "tests.support.fixtures", "tests.support.fleet"]

# A shell's background job ignores SIGINT, and so would the programs to which tests send it.
signal.signal(signal.SIGINT, signal.default_int_handler)


def pytest_collection_finish():
    """A collection that walked all that the tests import would stall every thread for a second or more."""
    gc.collect()
    gc.freeze()
