"""Forks beside release 0.1.0."""

import pytest

from tests.support.waiting import wait_until
from tests.upgrade.deployment import NEW, OLD, PATIENCE, Raised


def test_an_old_workers_run_is_forked_where_its_state_is_known_and_only_a_new_worker_takes_the_fork(deploy):
    with deploy() as site:
        old_caller, old_worker = site.caller(OLD), site.worker(OLD)
        old_caller.submit("first", "count / count", session_id="first")
        assert old_caller.answer("first") == "count@old:1 count@old:2"
        site.migrate()
        caller = site.caller(NEW)
        with pytest.raises(Raised, match=r"Conflict: .* earlier release"):
            caller.fork("first", 2)
        fork = caller.fork("first", 3)
        wait_until(lambda: site.sql("select id from aw_steps where reason like '%0.1.0%'"), PATIENCE, "a refusal")
        assert old_caller.status(fork) == "pending"

        site.worker(NEW)
        result = old_caller.result(fork)
        assert (result["content"], len(result["messages"])) == ("count@old:1 count@old:2", 7)
        assert old_caller.session(result["session_id"])["state"]["count"] == 2
        assert site.executions(fork) == []
        assert "Traceback" not in old_worker.output

        old_caller.delete_session("first")
        assert (site.sql("select * from aw_forks"), old_caller.answer(fork)) == ([], result["content"])
