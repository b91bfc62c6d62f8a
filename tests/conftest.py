import logging
import os
import signal
from unittest.mock import patch

from hypothesis.internal.conjecture import providers

pytest_plugins = ["tests.support.drivers", "tests.support.fixtures", "tests.support.fleet", "tests.support.speed"]

# A shell's background job ignores SIGINT, and so would the programs to which tests send it.
signal.signal(signal.SIGINT, signal.default_int_handler)

# With a developer's choice of model, the demo's tests would call a real provider.
os.environ.pop("AGENT_CORE_MODEL", None)

# With a developer's settings, the tests of other libraries' tools would report to those libraries' services.
os.environ |= {"AGNO_TELEMETRY": "false", "LANGSMITH_TRACING_V2": "false", "LANGSMITH_TRACING": "false"}

# Hypothesis also draws the constants of whichever of our modules are loaded, so a seed alone doesn't fix its examples.
patch.object(providers, "_get_local_constants", lambda: providers._local_constants).start()


class Loggers(dict):
    """pytest walks them before each phase of a test, while a worker's thread may be adding one."""

    def values(self):
        return list(super().values())


logging.root.manager.loggerDict = Loggers(logging.root.manager.loggerDict)
