"""A file's name comes from a tool or a model, and is never a path."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from agent_core.values.files import safe_name


@pytest.mark.parametrize(
    ("given_name", "name"),
    [
        ("Års rapport 雪.tar.gz", "Års rapport 雪.tar.gz"),
        ("../../etc/passwd", "passwd"),
        ("C:\\Users\\a.txt", "a.txt"),
        ("C:a.txt", "C_a.txt"),
        (".env", "env"),
        ("..", ""),
        ("nul.txt", "_nul.txt"),
        ("a\r\n\x1b\u202egpj.exe", "a____gpj.exe"),
        ("e\u0301.txt", "é.txt"),
        ("雪" * 500 + ".csv", "雪" * 60 + ".csv"),
    ],
)
def test_a_name_keeps_what_is_safe(given_name, name):
    assert safe_name(given_name) == name


@settings(derandomize=True, max_examples=200)
@given(st.text(st.sampled_from("./\\ a雪\0:") | st.characters()), st.integers(1, 100))
def test_any_name_becomes_one_that_a_disk_takes_and_then_stays_as_it_is(piece, times):
    name = safe_name(piece * times)
    assert not (set(name) & set("/\\\0:") or name.startswith("."))
    assert len(name.encode()) <= 240
    assert safe_name(name) == name
