import pytest

from tests.chaos.faults import LAYOUTS
from tests.chaos.trial import run_trial
from tests.support.fixtures import unavailable
from tests.support.services import NotInstalled


@pytest.mark.timeout(600)
@pytest.mark.usefixtures("postgres", "redis_server")  # only to skip where they aren't installed
@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_promise_holds_through_each_kind_of_fault(layout, tmp_path, record_property):
    try:
        report = run_trial(tmp_path, count=48, seed=1, layouts=[layout], lease_seconds=2, local_handoff=False)
    except NotInstalled as error:
        unavailable(str(error))
    for fault, seconds in report.recoveries:  # a loaded machine can make any of them slow
        record_property(f"seconds to recover from {fault.name}", round(seconds, 1))
    assert report.violations == []
    assert {fault for fault, _ in report.recoveries} == set(LAYOUTS[layout][1])
    assert report.totals["runs"] >= 48
