"""What a user's type checker makes of our public names."""

import subprocess
import sys
from pathlib import Path

TYPED = Path(__file__).with_name("typed")
CACHE = Path(__file__).parents[2] / ".mypy_cache" / "user"


def test_a_checker_accepts_a_users_program_and_catches_each_of_its_mistakes():
    """Strict mypy reports a `type: ignore` that hides nothing, so a mistake that passes fails this test."""
    command = [sys.executable, "-m", "mypy", "--config-file", "mypy.ini", "--cache-dir", CACHE, "runs.py", "tools.py"]
    checked = subprocess.run(command, cwd=TYPED, capture_output=True, text=True)
    assert checked.returncode == 0, checked.stdout + checked.stderr
