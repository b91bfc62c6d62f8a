import io
import json
import signal

from agent_core import RunEvent, RunResponseEvent, RunStatus
from agent_workers.cli.shared.narration import RunText, narrate
from tests.cli import agents
from tests.cli.terminal import at_terminal


def test_standard_output_holds_only_the_answer_and_the_steps_go_beside_it(cli, client):
    ran = cli("run", "leader", "Owls?")

    assert ran.code == 0
    assert ran.out == "Let me ask.\nFound [bold]:smile:[/bold] \\x1b]0;title\\x07\n"
    assert "↻ attempt 2 in 0 s, after: HTTP 429: Too many requests." in ran.err
    assert "→ handoff to scout: Find owls\n→ scout: look_up(term=owls)\n" in ran.err
    assert "\x1b" not in ran.err


def test_run_watch_and_show_say_when_the_token_limit_cut_the_answer(cli, client):
    assert "cut short" not in cli("run", "echo", "Hi").err
    ran = cli("run", "echo", "Tell me all")

    cut, whole = (run.run_id for run in client.list(limit=2))
    assert ran[:2] == (0, "First,\n")
    assert "cut short" in ran.err
    assert "cut short" in cli("runs", "watch", cut).err
    assert ["cut short" in cli("runs", "show", run).out for run in (cut, whole)] == [True, False]
    assert json.loads(cli("runs", "show", cut, "--json").out)["finish_reason"] == "length"


def test_a_structured_answer_is_json(cli, client):
    assert json.loads(cli("run", "structured", "Where?").out) == {"name": "Oslo"}


def test_a_pipe_never_sees_text_that_was_taken_back(capsys):
    content, reset = RunEvent.run_response_content, RunEvent.run_content_reset
    told = [
        (content, "Hm."),
        (RunEvent.tool_call_started, None),
        (content, "Wrong"),
        (reset, "Hm."),
        (content, "Right"),
    ]

    narrate([RunResponseEvent(event=kind, content=text) for kind, text in [*told, ("RunCompleted", None)]], RunText())

    assert capsys.readouterr().out == "Hm.\nRight\n"


def test_a_terminal_shows_tokens_as_they_come_and_erases_those_taken_back(client):
    with at_terminal("run", "stumbler", "Go") as terminal:
        terminal.wait_for("A false start")
        agents.released.set()

        assert terminal.finish() == 0
    before, _, after = terminal.output.rpartition("A false start")
    assert "\x1b[2K" in after
    assert "The right answer." in after
    assert "The right answer." not in before


def test_a_terminal_shows_reasoning_as_it_comes_and_a_pipe_gets_it_beside_the_answer(cli, client):
    with at_terminal("run", "muser", "Go") as terminal:
        terminal.wait_for("Let me see")
        agents.released.set()
        assert terminal.finish() == 0

    ran = cli("run", "muser", "Go")
    assert ran.out == "Seen.\n"
    assert "· reasoning: Let me see\n" in ran.err
    assert json.loads(cli("runs", "show", client.list()[0].run_id, "--json").out)["reasoning_content"] == "Let me see"


def test_the_options_reach_the_run_and_a_message_may_be_piped_in(cli, client, monkeypatch):
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO("\ufeffhéllo".encode())))

    run = client.get(cli("run", "echo", "-", "--session", "s1", "--user", "u1", "--detach").out.strip())

    assert (run.session_id, run.user_id, run.result(60).content) == ("s1", "u1", "You said héllo")


def test_a_failed_run_ends_with_its_cause(cli, client):
    ran = cli("run", "echo", "fail")

    assert (ran.code, ran.out, ran.err.splitlines()[-1]) == (1, "", "Error: HTTP 400: The provider said no.")


def test_without_a_terminal_a_pause_says_how_to_go_on(cli, client):
    ran = cli("run", "refunder", "Refund it", "--tenant", "a b")

    assert ran.code == 3
    assert "refund(order_id=7) awaits approval" in ran.err
    assert "agent-workers runs approve --tenant 'a b' " in ran.err


def test_a_terminal_is_asked_about_each_call(client):
    with at_terminal("run", "refunds", "Refund them", "--session", "asked") as terminal:
        terminal.answer("Approve refund(order_id=7)?", "y")
        terminal.answer("Approve refund(order_id=8)?", "n")
        terminal.answer("Why not?", "Too late")

        assert terminal.finish() == 0
    [run] = client.list(session_id="asked")
    assert [tool.result for tool in run.result().tools] == ["refunded 7", "The user declined this call. Too late"]


def test_a_terminal_is_asked_for_input_again_until_it_fits(client):
    with at_terminal("run", "mailer", "Send it") as terminal:
        terminal.answer("address:", "007")
        terminal.answer("copies:", "many")
        terminal.answer("a whole number", "2")
        terminal.answer("paper:", "")

        assert terminal.finish() == 0
    assert "Result: sent 3 to 007" in terminal.output
    assert "\x1b[2K✓ send_receipt" in terminal.output  # the spinner is erased first


def test_ctrl_c_cancels_the_run(client):
    with at_terminal("run", "holder", "Wait", "--session", "interrupted") as terminal:
        terminal.wait_for("→ hold()")
        terminal.process.send_signal(signal.SIGINT)

        assert terminal.finish() == 130
    assert [run.status() for run in client.list(session_id="interrupted")] == [RunStatus.cancelled]
