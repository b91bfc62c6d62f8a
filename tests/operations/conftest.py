import os
import shutil
import sys
from pathlib import Path

import pytest

from tests.support.fixtures import unavailable
from tests.support.fleet import ROOT


@pytest.fixture(scope="session")
def search_path():
    return os.pathsep.join([str(Path(sys.executable).parent), str(ROOT / ".cache/tools/bin"), os.environ["PATH"]])


@pytest.fixture(scope="session")
def program(search_path):
    return lambda name: shutil.which(name, path=search_path) or unavailable(f"{name} isn't installed. See .ci/run.")
