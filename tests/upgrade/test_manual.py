"""The commands in docs/upgrading.md, as they are written there."""

import os
import re

import pytest

from tests.support.fleet import ROOT
from tests.upgrade.deployment import NEW, OLD
from tests.upgrade.test_rollout import stop


@pytest.mark.parametrize("deploy", ["postgresql"], indirect=True)
def test_the_manual_takes_a_fleet_to_this_release_and_lists_the_runs_that_cant_go_back(deploy, postgres):
    begin, finish, list_runs = re.findall(r"```sh\n(.*?)```", (ROOT / "docs/upgrading.md").read_text(), re.DOTALL)
    with deploy() as site:

        def run(script):
            return site.shell(script, os.pathsep.join([str(NEW.python.parent), str(postgres.programs), os.defpath]))

        caller, old_worker = site.caller(OLD), site.worker(OLD)
        caller.submit("paused", "work / confirm")
        assert caller.result("paused")["status"] == "PAUSED"

        assert "went from 0001 to revision" in run(begin)
        assert "aw_runs" in run("pg_restore --list *.dump")
        site.worker(NEW)
        stop(old_worker)
        assert re.search(r"workers +1 alive: new", run(finish))

        caller.submit("waits", "listen")
        caller.wait_for_step("waits", "waits", "waiting")
        assert run(list_runs).split() == ["|", "waits"]
        caller.resume("paused")
        assert caller.answer("paused") == "work@old confirm@new"
