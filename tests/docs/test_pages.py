"""Runs the Python in the README and the manual, as a reader would: top to bottom, in an empty folder.

A block that opens with `# name.py` is saved as that file instead. If the page uses `Client(`, a real worker serves
the files that define agents. Files named `test_*.py` are run by pytest.
"""

import os
import subprocess
import sys
from contextlib import ExitStack, contextmanager

import pytest

from tests.docs.page import Page, all_pages
from tests.support.mock_openai import mock_openai
from tests.support.waiting import wait_until

TESTED_ELSEWHERE: dict[str, str] = {"docs/http.md": "tests/gateway/test_serve.py"}
"""Pages whose code needs more than this set-up, such as "docs/x.md", each with the test file that runs it."""

PAGES = all_pages()
RUNNABLE = [page for page in PAGES if page.blocks and str(page) not in TESTED_ELSEWHERE]


@pytest.fixture
def environment():
    ours = ("OPENAI_", "AZURE_OPENAI_", "AGENT_WORKERS_", "DATABASE_URL", "PYTEST_")
    with mock_openai() as mock:
        yield {name: value for name, value in os.environ.items() if not name.startswith(ours)} | mock


@pytest.mark.parametrize("page", RUNNABLE, ids=str)
def test_the_code_of_a_page_runs(page, environment, tmp_path, request):
    for name, code in {"page.py": page.program, **page.files}.items():
        (tmp_path / name).write_text(code)
    tests = [name for name in page.files if name.startswith("test_")]
    served = [name.removesuffix(".py") for name, code in page.files.items() if "Agent(" in code and name not in tests]

    with ExitStack() as stack:
        if page.uses(r"\bDATABASE_URL"):
            environment["DATABASE_URL"] = request.getfixturevalue("pgvector_url")
        if page.uses(r"Client\("):
            environment["AGENT_WORKERS_DATABASE_URL"] = f"sqlite:///{tmp_path}/ledger.db"
            environment["AGENT_WORKERS_REDIS_URL"] = request.getfixturevalue("redis_url")
            if served:
                stack.enter_context(worker(served, tmp_path, environment))
        run_python(["page.py"], tmp_path, environment)
        if tests:
            run_python(["-m", "pytest", "--quiet", *tests], tmp_path, environment)


@pytest.mark.parametrize("page", PAGES, ids=str)
def test_the_relative_links_of_a_page_resolve(page):
    def resolves(link):
        name, _, anchor = link.partition("#")
        target = page.path.parent / name if name else page.path
        return target.exists() and (not anchor or target.suffix != ".md" or anchor in Page(target).anchors)

    assert [link for link in page.relative_links if not resolves(link)] == []


def run_python(arguments, folder, environment):
    command = [sys.executable, *arguments]
    # pytest shows the output if this fails.
    assert subprocess.call(command, cwd=folder, env=environment, stdin=subprocess.DEVNULL, timeout=90) == 0


@contextmanager
def worker(modules, folder, environment):
    command = [sys.executable, "-m", "agent_workers", "worker", "--agents", ",".join(modules)]
    log = folder / "worker.log"
    with (
        log.open("w") as output,
        subprocess.Popen(command, cwd=folder, env=environment, stdout=output, stderr=output) as process,
    ):
        try:
            wait_until(lambda: process.poll() is not None or "ready" in log.read_text(), 60, "the worker to start")
            assert process.poll() is None
            yield
        finally:
            process.kill()
            print(log.read_text())
