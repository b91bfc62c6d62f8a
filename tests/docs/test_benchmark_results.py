"""What a run of some of the benchmarks does to the published figures."""

import json

import pytest

from benchmarks import results


def trial(contender, rate, day, workload="W1"):
    return {"date": day, "workload": workload, "contender": contender, "figures": {"runs_per_s": rate}}


@pytest.fixture
def publish(tmp_path):
    files = tmp_path / "results.json", tmp_path / "chart.svg"
    results.write([trial(name, 10, "2026-01-01") for name in ("ours", "dbos", "temporal")], *files)

    def publish(*rounds):
        results.publish(rounds, files)
        return json.loads(files[0].read_text()), files[1].read_text()

    return publish


def test_a_contender_that_did_not_run_keeps_its_dated_figure_and_settles_no_target(publish):
    ours = [trial("ours", rate, "2026-01-02") for rate in (50, 60, 100)]
    published, chart = publish(*ours, trial("dbos", 40, "2026-01-02"))
    rates = {name: figures["runs_per_s"] for name, figures in published["medians"]["W1"].items()}
    assert rates == {"ours": 60, "dbos": 40, "temporal": 10}
    assert [(target["peer"], target["measured"]) for target in published["targets"]] == [("dbos", [60, 40])]
    assert ">10 (2026-01-01)<" in chart


def test_a_workload_with_a_failed_trial_keeps_its_old_figures(publish):
    failed = {"date": "2026-01-02", "workload": "W1", "contender": "dbos", "error": "not done in 240 s"}
    published, _ = publish(trial("ours", 60, "2026-01-02"), failed, trial("ours", 70, "2026-01-02", "W6"))
    assert published["medians"]["W1"]["ours"] == {"runs_per_s": 10}
    assert published["medians"]["W6"]["ours"] == {"runs_per_s": 70}
