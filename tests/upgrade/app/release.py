"""The release that this process runs. The programs in this folder run on either, so they use only what 0.1.0 has."""

import os
from pathlib import Path

import agent_core
import agent_workers

NAME = os.environ["RELEASE_NAME"]

for package in (agent_core, agent_workers):
    folder = Path(package.__file__).parent
    assert str(folder) in os.environ["RELEASE_PACKAGES"].split(os.pathsep), f"The {NAME} release imported {folder}."
