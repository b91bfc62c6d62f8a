import os
import sys
from pathlib import Path

import pytest

from tests.support import forkserver
from tests.support.mock_openai import mock_openai

EXAMPLES = Path(__file__).resolve().parents[2] / "examples"


@pytest.fixture
def run_directly(tmp_path):
    """Runs an example as a script, against the mock, and gives what it printed."""

    def run(name, *arguments, typed=""):
        command = [sys.executable, EXAMPLES / name, *arguments]
        with mock_openai() as mock:
            options = {"cwd": tmp_path, "env": os.environ | mock, "preload": forkserver.WORKERS_AND_OPENAI}
            return forkserver.output_of(command, input=typed, **options)

    return run
