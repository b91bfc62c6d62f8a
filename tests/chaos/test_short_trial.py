import pytest

from tests.chaos.cluster import FAULTS
from tests.chaos.trial import run_trial


@pytest.mark.timeout(600)
@pytest.mark.usefixtures("postgres", "redis_server")  # only to skip where they aren't installed
def test_every_promise_holds_through_each_kind_of_fault(tmp_path, record_property):
    report = run_trial(tmp_path, count=48, seed=1, lease_seconds=2, local_handoff=False)
    for fault, seconds in report.recoveries:  # a loaded machine can make any of them slow
        record_property(f"seconds to recover from {fault}", round(seconds, 1))
    assert report.violations == []
    assert (report.totals["runs"], len(report.recoveries)) == (48, len(FAULTS))
