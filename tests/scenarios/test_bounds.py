"""What a run must not do more of than it was asked."""

import math
import threading

from agent_core import ToolContext, tool
from agent_core.testing import call
from tests.scenarios.scripts import make, sent


def test_a_sync_tool_that_timed_out_isnt_started_again_beside_itself(drive):
    over = threading.Event()

    @tool(timeout=0.05, retries=2, delay_between_retries=0)
    def refund() -> str:
        over.wait()
        return "paid"

    agent = make(call("refund"), "Sorry", tools=[refund])
    streamed = drive.stream(agent, "Refund me")
    over.set()
    assert "RunRetrying" not in streamed.kinds
    assert "timed out" in sent(agent).results[0]


def test_an_endless_timeout_is_no_limit(drive):
    @tool(timeout=math.inf)
    def refund() -> str:
        return "paid"

    agent = make(call("refund"), "Done", tools=[refund], run_timeout=math.inf)
    assert drive(agent, "Refund me").content == "Done"
    assert sent(agent).results == ["paid"]


def test_a_stored_run_holds_no_copy_of_its_history(drive):
    agent = make("A", "B", add_history_to_messages=True)
    drive(agent, "a")
    assert len(drive(agent, "b").messages) == 4
    assert [message["content"] for message in drive.session(agent).memory["runs"][1]["messages"]] == ["b", "B"]


def test_a_members_own_user_counts_when_the_run_names_none(drive):
    def whoami(context: ToolContext) -> str:
        return context.user_id

    member = make(call("whoami"), "ok", name="desk", tools=[whoami], user_id="service")
    drive(make(call("transfer_task_to_desk", task_description="Go", expected_output="-"), "ok", team=[member]))
    assert sent(member).results == ["service"]
