"""LanceDB has no error class for a missing table, so agent_core/knowledge/lancedb.py goes by the error's words."""

import pytest

lancedb = pytest.importorskip("lancedb")


def test_a_missing_table_is_a_value_error_that_says_not_found(tmp_path):
    with pytest.raises(Exception) as caught:
        lancedb.connect(tmp_path).open_table("absent")
    assert isinstance(caught.value, ValueError) and "not found" in str(caught.value), (
        "LanceDB reports a missing table in another way. Adapt `_dimensions` in agent_core/knowledge/lancedb.py."
    )
