"""What a process leaves unloaded, which is what makes it start quickly and keeps it small."""

import subprocess
import sys

import pytest

OPTIONAL = "alembic fastapi flower genai_prices httpx jsonschema jwt limits markdown_it openai"


@pytest.mark.parametrize(
    ("program", "unloaded"),
    [
        ("cli.main(['--help'])", "agent_core pydantic redis rich sqlalchemy"),
        ("cli.main(['runs', 'list', '--help'])", f"{OPTIONAL} aiohttp celery httpx2"),
        ("import agent_core.models.exchange; cli.main(['worker', '--help'])", f"{OPTIONAL} rich"),
    ],
    ids=["help", "a client's command", "a worker with a hosted model"],
)
def test_a_command_loads_no_library_that_it_may_never_use(program, unloaded):
    start = "import atexit, sys; atexit.register(lambda: print(*sys.modules)); from agent_workers import cli"
    loaded = subprocess.check_output([sys.executable, "-c", f"{start}; {program}"], text=True).splitlines()[-1].split()
    assert "typer" in loaded
    assert set(unloaded.split()) & set(loaded) == set()
