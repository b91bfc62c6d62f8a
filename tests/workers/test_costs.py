"""The causes of speed and size that can be checked without a clock."""

import multiprocessing
from contextlib import closing

import sqlalchemy as sa

from agent_core.support.ids import nonce
from agent_workers.ledger.database import Ledger
from agent_workers.ledger.tables import runs


def test_no_index_of_runs_starts_with_the_tenant(tmp_path):
    """Before it has statistics, PostgreSQL takes any index that matches the tenant, and reads all of its runs."""
    with closing(Ledger(f"sqlite:///{tmp_path}/ledger.db")) as ledger, ledger.connect() as connection:
        firsts = {index["column_names"][0] for index in sa.inspect(connection).get_indexes(runs.name)}
    assert "run_id" in firsts
    assert "tenant" not in firsts


def test_a_forked_child_makes_nonces_of_its_own():
    with multiprocessing.get_context("fork").Pool(1) as child:
        assert child.apply(nonce) != nonce()
