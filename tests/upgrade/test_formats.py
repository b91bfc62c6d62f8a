"""Large runs, which today's workers store in a format that 0.1.0 can't read while none of its workers is alive."""

import pytest

from tests.support.waiting import wait_until
from tests.upgrade.deployment import NEW, OLD, PATIENCE, Raised

WIDE = "work " * 149
PLANS = {"heavy": "hoard / hold / weigh", "wide": WIDE + "hold / work", "member": "member:hoard,hold,weigh"}
ANSWERS = {
    "heavy": "hoard@new hold@old weigh@old:whole",
    "wide": "work@new " * 149 + "hold@old work@old",
    "member": "hoard@new hold@old weigh@old:whole",
}


def in_new_format(site):
    return site.sql("select id, entries, state from aw_runs where format > 1 order by id")


def start_large_run(site, caller, run_id, plan):
    """Returns when only its `hold` is left, in the hands of a new worker."""
    caller.submit(run_id, plan, session_id=run_id)
    site.wait_for_execution(run_id, "hold@new")
    tools = "select name from aw_steps where kind = 'tool' and root_run_id = :run_id"
    wait_until(lambda: site.sql(tools, run_id=run_id) == [("hold",)], PATIENCE, f"the other calls of {run_id}")


def test_an_old_client_reads_resumes_and_cancels_them(deploy):
    with deploy() as site:
        caller, _ = site.caller(OLD), site.worker(NEW)
        for run_id, plan in {"resumed": f"hoard / {WIDE} hold confirm / weigh", "cancelled": PLANS["wide"]}.items():
            start_large_run(site, caller, run_id, plan)
            assert caller.status(run_id) == "running"
            assert [step["status"] for step in caller.steps(run_id) if step["name"] == "work"] == ["completed"] * 149
            assert caller.usage(run_id)["scripted"]["requests"] > 0
            with pytest.raises(Raised, match=r"TimeoutError: .* still running"):
                caller.result(run_id, timeout=0)
        assert len(in_new_format(site)) == 2

        caller.cancel("cancelled")
        assert caller.result("cancelled")["status"] == "CANCELLED"
        assert caller.events("cancelled")[-1]["event"] == "RunCancelled"
        site.let_go("resumed")
        caller.resume("resumed")
        assert caller.answer("resumed") == "hoard@new " + "work@new " * 149 + "hold@new confirm@new weigh@new:whole"
        wait_until(lambda: not in_new_format(site), PATIENCE, "both to be stored whole")


def test_an_old_worker_leaves_them_alone_until_a_new_one_has_put_them_in_its_format(deploy):
    def all_were_refused():
        refused = site.sql("select distinct root_run_id from aw_steps where reason like '%0.1.0%'")
        return len(refused) == len(PLANS) + 1

    with deploy() as site:
        caller, new_worker = site.caller(OLD), site.worker(NEW)
        for run_id, plan in (PLANS | {"cancelled": PLANS["heavy"]}).items():
            start_large_run(site, caller, run_id, plan)
        new_worker.kill()
        caller.cancel("cancelled")
        stored = in_new_format(site)
        assert len(stored) == len(PLANS) + 1

        old_worker = site.worker(OLD)
        wait_until(all_were_refused, PATIENCE, "the old worker to try each run")
        caller.submit("small", "work")
        assert caller.answer("small") == "work@old"
        assert in_new_format(site) == stored
        assert {caller.status(run_id) for run_id in PLANS} == {"running"}
        assert not [each for run_id in PLANS for each in site.executions(run_id) if each.endswith("@old")]

        new_worker = site.worker(NEW)
        wait_until(lambda: not in_new_format(site), PATIENCE, "the runs to be stored whole")
        new_worker.kill()
        for run_id in PLANS:  # all first, since a worker holds only one step at a time that has lost two workers
            site.let_go(run_id)
        assert {run_id: caller.answer(run_id) for run_id in PLANS} == ANSWERS
        wait_until(lambda: caller.session("cancelled"), PATIENCE, "the cancelled run to be stored")
        assert [run["status"] for run in caller.session("cancelled")["runs"]] == ["CANCELLED"]
        assert "Traceback" not in old_worker.output
