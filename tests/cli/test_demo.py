import os
import re
import signal
from contextlib import closing

import pytest

from agent_workers.cli.demo.evidence import WORKER_VARIABLE, DemoFailed, Evidence
from tests.cli.terminal import COMMAND, at_terminal
from tests.support.fleet import Program, descendants, wait_until_gone
from tests.support.mock_openai import ANSWER, mock_openai
from tests.support.waiting import wait_until

pytestmark = pytest.mark.timeout(300)  # each starts several interpreters, which takes long on a busy machine


def test_one_worker_is_killed_and_the_other_finishes_the_run_with_no_redis_installed():
    with at_terminal("demo", PATH="", AGENT_WORKERS_MAX_MODEL_CALLS="1") as terminal:
        terminal.wait_for("> Get me a night")
        children = descendants(terminal.process)
        assert terminal.finish() == 0, terminal.output

    wait_until_gone(children)
    assert "on fakeredis" in terminal.output
    assert "The model is scripted" in terminal.output
    workers, happenings = zip(*re.findall(r"(worker-\d) +(?:model|tool)? +([\w ]+)", terminal.output), strict=True)
    before, after = ("request 1", "reserve_room", "request 2"), ("request 3", "list_charges", "request 4")
    assert happenings == (*before, "charge_card", "killed with SIGKILL", *after)
    assert workers[3] == workers[4] not in workers[5:]
    assert "Your card shows 95 euros." in terminal.output
    assert "4 model requests, 3 tool calls, 0 repeats, 1 charge on the card." in terminal.output


class ForkedChild(Program):
    """A worker of the demo that starts without its imports. The other tests start theirs as the product does."""

    wait_for_line, close = Program.wait_for, Program.kill

    @property
    def exit_code(self):
        return self.process.poll()


def test_it_takes_a_real_model_and_reads_well_in_a_pipe(cli, monkeypatch):
    def start(name, *arguments, env, folder):
        return closing(ForkedChild([*COMMAND, *arguments], folder, name, env))

    monkeypatch.setattr("agent_workers.cli.demo.command.start", start)
    with mock_openai() as variables:
        os.environ.update(variables)
        ran = cli("demo", "--model", "some-model")

    assert ran.code == 0, ran
    assert "The model is some-model" in ran.out
    assert "killed with SIGKILL" in ran.out
    assert ANSWER in ran.out
    assert "2 model requests, 1 tool call, 0 repeats, 1 charge on the card." in ran.out
    assert "\x1b" not in ran.out + ran.err


@pytest.mark.parametrize(
    ("keys", "charges", "counted"),
    [("aba", 1, "1 repeat, 1 charge"), ("ab", 2, "0 repeats, 2 charges"), ("ab", 0, "0 repeats, 0 charges")],
)
def test_it_fails_unless_each_call_ran_once_and_the_card_was_charged_once(tmp_path, keys, charges, counted):
    os.environ[WORKER_VARIABLE] = "worker-1"
    evidence = Evidence(tmp_path)
    for key in keys:
        evidence.add_call("tool", "reserve_room", key)
    for _ in range(charges):
        evidence.add_charge(95)

    with pytest.raises(DemoFailed, match=counted):
        evidence.check()


def test_ctrl_c_stops_it_and_its_children():
    with at_terminal("demo") as terminal:
        wait_until(lambda: len(descendants(terminal.process)) >= 4, 90, "the workers to be started")
        children = descendants(terminal.process)
        terminal.process.send_signal(signal.SIGINT)

        assert terminal.finish() == 130
    wait_until_gone(children)
    assert "Traceback" not in terminal.output
