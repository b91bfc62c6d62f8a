import json
from contextlib import closing
from itertools import count

import pytest

from agent_workers.ledger.database import Ledger
from tests.proofs.stage import Stage


@pytest.fixture(scope="session")
def ledger(tmp_path_factory):
    with closing(Ledger(f"sqlite:///{tmp_path_factory.mktemp('ledger')}/ledger.db")) as ledger:
        yield ledger


@pytest.fixture
def stage(ledger):
    with Stage(str(ledger.engine.url), ledger) as stage:
        yield stage
        stage.clear()


@pytest.fixture
def save(tmp_path):
    """Exports a run to a file, and gives its path."""
    numbers = count()

    def save(run):
        (path := tmp_path / f"run-{next(numbers)}.json").write_text(json.dumps(run.export()))
        return path

    return save


@pytest.fixture
def record(stage, save):
    """Runs an agent on the ledger. Each of `answers` is called with the calls of one pause, to fill them in."""

    def record(agent, message="Hi", *answers, **options):
        run = stage.submit(agent, message, **options)
        stage.work()
        for answer in answers:
            answer(*(waiting := [tool for tool in run.result(0).tools if tool.is_paused]))
            run.resume(waiting)
            stage.work()
        return save(run)

    return record
