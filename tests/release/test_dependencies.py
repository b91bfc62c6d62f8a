"""What we import is what pyproject.toml declares."""

import subprocess
import sys
import tomllib
from importlib.metadata import packages_distributions, requires
from pathlib import Path

import grimp
import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

PROJECT = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text())["project"]
FOR_USERS = [name for name in PROJECT["optional-dependencies"] if name not in ("bench", "dev", "live")]
ONLY_IF_THE_APP_HAS_THEM = {"django", "asgiref"}
"""Imported only where the user's own app has loaded Django already."""


@pytest.fixture(scope="module")
def distributions():
    """The distributions that provide each top-level module."""
    return {module: set(map(canonicalize_name, names)) for module, names in packages_distributions().items()}


def names(requirements):
    return {canonicalize_name(Requirement(each).name) for each in requirements}


def brought_by(requirements):
    """The distributions that installing these would bring."""
    found, left = set(), [Requirement(each) for each in requirements]
    while left:
        wanted = left.pop()
        for extra in {"", *wanted.extras}:
            if (key := (canonicalize_name(wanted.name), extra)) not in found:
                found.add(key)
                theirs = map(Requirement, requires(wanted.name) or ())
                left += [each for each in theirs if not each.marker or each.marker.evaluate({"extra": extra})]
    return {name for name, _ in found}


def test_every_library_that_the_source_imports_is_declared(distributions):
    graph = grimp.build_graph("agent_core", "agent_workers", include_external_packages=True, cache_dir=None)
    imported = {name for name in graph.modules if not name.startswith("agent_")} - sys.stdlib_module_names
    extras = [each for extra in FOR_USERS for each in PROJECT["optional-dependencies"][extra]]
    declared = names([*PROJECT["dependencies"], *extras])
    assert {name for name in imported if not distributions[name] & declared} == ONLY_IF_THE_APP_HAS_THEM


def test_every_command_and_import_star_work_with_no_extra_installed(distributions):
    plain = brought_by(PROJECT["dependencies"]) | {PROJECT["name"]}
    absent = [module for module, providers in distributions.items() if not providers & plain]
    assert {"psycopg", "mcp", "django"} <= set(absent)
    program = f"""if True:
        import sys
        sys.modules.update(dict.fromkeys({absent}))  # importing a module that is None here raises
        import agent_workers.celery_app.app, agent_workers.celery_app.flower, agent_workers.testing
        import agent_core.models.exchange, agent_workers.cli, agent_workers.client.http, agent_workers.ui.app
        agent_workers.cli.create_app()
        from agent_core import *
        from agent_workers import *
        Agent, Claude, Client
    """
    subprocess.run([sys.executable, "-c", program], check=True)
