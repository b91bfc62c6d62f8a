import json
import re

from tests.cli.test_runs import settled


def test_show_numbers_the_requests_that_fork_takes_and_links_the_two_runs(cli, client):
    run = settled(client, "leader")
    shown = cli("runs", "show", run.run_id).out
    assert re.findall(r"^(\S+ \S) model .* #(\d) ", shown, re.MULTILINE) == [("├─ ✓", "1"), ("└─ ✓", "2")]
    assert shown.count("#") == 2

    fork = client.get(cli("runs", "fork", run.run_id, "--at", 2, "--agent", "echo", "--message", "Again").out.strip())
    assert (fork.agent, fork.result(30).messages[-2].text) == ("echo", "Again")
    assert re.search(f"Fork of +{run.run_id}, at its request #2", cli("runs", "show", fork.run_id).out)
    assert re.search(f"Fork +{fork.run_id}", cli("runs", "show", run.run_id).out)
    data = json.loads(cli("runs", "show", run.run_id, "--json").out)
    assert (data["forks"], [step["request"] for step in data["steps"] if "request" in step]) == ([fork.run_id], [1, 2])


def test_a_fork_that_cannot_be_made_gets_one_line(cli, client):
    run = settled(client, "leader")
    [member] = [step.child_run_id for step in run.steps() if step.child_run_id]
    assert "from 1 to 2" in cli("runs", "fork", run.run_id, "--at", 3).mistake
    assert "nobody" in cli("runs", "fork", run.run_id, "--at", 1, "--agent", "nobody").mistake
    assert "Fork the run at the top" in cli("runs", "fork", member, "--at", 1).mistake
    assert "no run" in cli("runs", "fork", "missing", "--at", 1).mistake
