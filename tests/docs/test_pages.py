"""Runs the Python in the README and the manual, as a reader would: top to bottom, in an empty folder.

A block that opens with `# name.py` is saved as that file instead. If the page uses `Client(`, a real worker serves
the files that define agents. Files named `test_*.py` are run by pytest. A comment after a `print` is what it prints,
with `...` for anything.
"""

import os
import re
import sys
from contextlib import ExitStack, contextmanager

import pytest

from tests.docs.page import Page, all_pages, promised_output
from tests.support import forkserver
from tests.support.fleet import Program
from tests.support.mock_openai import mock_openai

TESTED_ELSEWHERE: dict[str, str] = {
    "docs/http.md": "tests/gateway/test_serve.py",
    "docs/tutorial.md": "tests/docs/test_tutorial.py",
}
"""Pages whose code needs more than this set-up, such as "docs/x.md", each with the test file that runs it."""

PRELOAD = forkserver.WORKERS_AND_OPENAI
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
        printed = run_python(["page.py"], tmp_path, environment)
        assert [text for text in promised_output(page.program) if not is_in(text, printed)] == [], printed
        if tests:
            environment["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"  # Ours are slow to load, and a reader has none of them.
            run_python(["-m", "pytest", "--quiet", *tests], tmp_path, environment)


@pytest.mark.parametrize("page", PAGES, ids=str)
def test_the_relative_links_of_a_page_resolve(page):
    def resolves(link):
        name, _, anchor = link.partition("#")
        target = page.path.parent / name if name else page.path
        return target.exists() and (not anchor or target.suffix != ".md" or anchor in Page(target).anchors)

    assert [link for link in page.relative_links if not resolves(link)] == []


def run_python(arguments, folder, environment):
    return forkserver.output_of([sys.executable, *arguments], cwd=folder, env=environment, preload=PRELOAD)


def is_in(promised, printed):
    return re.search(".*".join(re.escape(part.strip()) for part in promised.split("...")), printed, re.DOTALL)


@contextmanager
def worker(modules, folder, environment):
    command = [sys.executable, "-m", "agent_workers", "worker", "--agents", ",".join(modules)]
    program = Program(command, folder, "worker", environment, preload=PRELOAD)
    try:
        assert program.wait_for("ready").process.poll() is None
        yield
    finally:
        program.kill()
        print(program.output)
