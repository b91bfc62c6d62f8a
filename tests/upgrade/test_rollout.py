"""Deploys, in which workers of both releases start and stop while runs go on."""

import filecmp
import itertools
import os
import subprocess
from concurrent.futures import ThreadPoolExecutor

from tests.upgrade.deployment import APP, INSTALLED, NEW, OLD, PATIENCE


def stop(worker):
    worker.process.terminate()
    assert worker.process.wait(PATIENCE) == 0, worker.output


def test_old_processes_run_the_code_of_the_old_commit():
    sources = {"agent_core": "agent_core", "agent_workers": "workers/agent_workers"}
    assert sorted(package.name for package in OLD.packages) == sorted(sources)
    for package in OLD.packages:
        source = INSTALLED / "source" / sources[package.name]
        files = [path.relative_to(source) for path in source.rglob("*.py")]
        assert filecmp.cmpfiles(source, package, files, shallow=False) == (files, [], [])

    with_new_code = OLD.env | {"PYTHONPATH": os.pathsep.join(str(package.parent) for package in NEW.packages)}
    refused = subprocess.run([OLD.python, APP / "release.py"], env=with_new_code, capture_output=True, text=True)
    assert "The old release imported" in refused.stderr


def test_runs_go_on_through_a_migration_a_deploy_and_a_rollback(deploy):
    def under_load(change, *arguments):
        """Keeps runs going until the change is made, and gives its result."""
        with ThreadPoolExecutor() as pool:
            made = pool.submit(change, *arguments)
            while not made.done():
                run_one()
        run_one()
        return made.result()

    def run_one():
        number = next(numbers)
        caller.submit(f"r{number}", "work member:work / count", session_id="busy")
        assert caller.answer(f"r{number}").endswith(f":{number}")
        assert len(site.executions(f"r{number}")) == 3

    with deploy() as site:
        caller, numbers, old_worker = site.caller(OLD), itertools.count(1), site.worker(OLD)
        caller.submit("long", "count / hold / count", agent="old")
        site.wait_for_execution("long", "hold@old")
        assert site.sql("select version_num from aw_version") == [("0001",)]

        under_load(site.migrate)
        [(revision,)] = site.sql("select version_num from aw_version")
        assert revision > "0001"
        new_worker = under_load(site.worker, NEW)
        site.let_go("long")
        assert caller.answer("long") == "count@old:1 hold@old count@old:2"
        assert len(site.executions("long")) == 3
        under_load(stop, old_worker)

        under_load(site.worker, OLD)
        under_load(stop, new_worker)
        assert site.sql("select version_num from aw_version") == [(revision,)]
        assert "Traceback" not in old_worker.output + new_worker.output
