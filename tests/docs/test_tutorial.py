"""Follows the tutorial: saves its files, runs its commands in order, and compares what they print with the page.

One worker stands in for `dev`, which takes long to start and has tests of its own.
"""

import re
import shlex
import sys
from string import Template

from tests.docs.page import ROOT, Page
from tests.support.fleet import Fleet
from tests.support.waiting import wait_until

TUTORIAL = Page(ROOT / "docs/tutorial.md")
PROGRAMS = {"python": [], "pytest": ["-m", "pytest"], "agent-workers": ["-m", "agent_workers"]}


def test_each_command_prints_what_the_page_shows(tmp_path, redis_url):
    for name, code in TUTORIAL.files.items():
        (tmp_path / name).write_text(code)
    workers, variables = [], {}

    with Fleet(tmp_path, f"sqlite:///{tmp_path}/ledger.db", redis_url) as fleet:
        fleet.env["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"  # Ours are slow to load, and a reader has none of them.
        for command, shown in TUTORIAL.commands:
            if dev := re.fullmatch(r"agent-workers dev --agents (\w+)", command):
                for worker in workers:
                    worker.process.terminate()
                    worker.process.wait(60)
                workers.append(fleet.worker(f"dev-{len(workers)}", agents=dev[1]))
            elif assignment := re.fullmatch(r"(\w+)=\$\((.*)\)", command):
                variables[assignment[1]] = output_of(fleet, assignment[2]).strip()
            else:
                check(fleet, Template(command).substitute(variables), shown)

    assert [worker.output.count("Sent a return label for order 7.") for worker in workers] == [1, 0]


def check(fleet, command, shown):
    pattern = ".*".join(map(re.escape, shown.split("…")))

    def matches():
        return re.fullmatch(pattern, output_of(fleet, command), re.DOTALL)

    if " runs show " in command:  # a reader types more slowly than the workers work
        wait_until(matches, 60, what=f"{command} to print:\n{shown}")
    else:
        assert matches(), command


def output_of(fleet, command):
    """Both streams, as a terminal shows them."""
    program, *arguments = shlex.split(command)
    started = fleet.start(sys.executable, *PROGRAMS[program], *arguments)
    code = started.process.wait(90)
    print(f"$ {command}\n{started.output}")
    assert code == 0
    return started.output
