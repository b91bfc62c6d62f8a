"""What a run tells its caller, its console and its logs."""

import io
import json

import pytest
from rich.console import Console

from agent_core import RunEvent, RunResponse, counters
from agent_core.testing import call
from tests.scenarios.scripts import add, make

SCRIPT = ["Adding. ", call("add", a=1, b=2)], "It is three"
CONTENT, CALL = "RunResponseContent", ["ToolCallStarted", "ToolCallCompleted"]


def test_events_come_in_order_and_name_their_run(drive):
    streamed = drive.stream(make(*SCRIPT, tools=[add]))
    response, (started, *_, completed) = streamed.response, streamed.events
    assert streamed.kinds == ["RunStarted", CONTENT, *CALL, CONTENT, "RunCompleted"]
    assert streamed.text == completed.content == "Adding. It is three"
    assert (started.model, started.model_provider) == ("scripted", "Scripted")
    assert [streamed.of(kind)[0].tool.result for kind in CALL] == [None, "3"]
    signatures = {(event.run_id, event.session_id, event.agent_id, event.agent_name) for event in streamed.events}
    assert signatures == {(response.run_id, "s", response.agent_id, "Ada")}
    assert json.loads(completed.to_json()) == completed.to_dict()


@pytest.mark.parametrize("steps", [False, True])
def test_an_agent_can_stream_by_default(drive, steps):
    agent = drive.stand_in(make("Hello", stream=True, stream_intermediate_steps=steps))
    assert isinstance(agent.run("Hi", stream=False), RunResponse)
    assert [event.event for event in agent.run("Hi")] == (
        ["RunStarted", CONTENT, "RunCompleted"] if steps else [CONTENT]
    )


@pytest.mark.parametrize(
    ("skipped", "kept"),
    [
        (None, ["RunStarted", *CALL, "RunCompleted"]),
        ([RunEvent.run_started], [CONTENT, *CALL, CONTENT, "RunCompleted"]),
    ],
)
def test_stored_events_are_those_not_skipped(drive, skipped, kept):
    script = ["Adding.", call("add", a=1, b=2)], "Three"
    agent = make(*script, tools=[add], store_events=True, events_to_skip=skipped, stream_intermediate_steps=True)
    assert [event.event for event in drive.stream(agent).response.events] == kept
    assert [event["event"] for event in drive.session(agent).memory["runs"][0]["events"]] == kept


@pytest.mark.parametrize("show", [False, True])
def test_tool_calls_are_printed_if_the_agent_says_so(drive, show):
    console = Console(file=io.StringIO())
    drive.stand_in(make(*SCRIPT, tools=[add], show_tool_calls=show)).print_response("Sum", console=console)
    printed = console.file.getvalue()
    assert ("Sum" in printed, "It is three" in printed, "add(a=1, b=2)" in printed) == (True, True, show)


def test_messages_and_calls_are_logged_only_in_debug_mode(drive, caplog):
    drive(make(*SCRIPT, tools=[add]), "QUIET")
    assert ("QUIET" in caplog.text, "three" in caplog.text) == (False, False)
    drive(make(*SCRIPT, tools=[add], debug_mode=True), "LOUD")
    assert all(words in caplog.text for words in ("LOUD", "called add", "It is three"))


@pytest.mark.parametrize("on", [False, True])
def test_telemetry_counts_in_this_process(drive, on, request):
    name = f"Counted {request.node.callspec.id}"
    drive(make(*SCRIPT, name=name, tools=[add], telemetry=on))
    counts = {"runs_completed": 1, "model_calls": 2, "tool_calls": 1, "input_tokens": 4, "output_tokens": 5}
    assert counters().get(name) == (counts if on else None)


def test_monitoring_makes_one_trace_with_members_under_their_leader(drive, spans):
    member = make(*SCRIPT, name="Bo", tools=[add])
    script = call("transfer_task_to_bo", task_description="SECRET", expected_output="A sum"), "Done"
    drive(make(*script, team=[member]))
    assert spans() == []

    drive(make(*script, team=[member], monitoring=True))
    names = {span.context.span_id: span.name for span in spans()}
    assert sorted((names[span.parent.span_id] if span.parent else "", span.name) for span in spans()) == [
        ("", "invoke_agent Ada"),
        *[("invoke_agent Ada", "chat scripted")] * 2,
        ("invoke_agent Ada", "invoke_agent Bo"),
        *[("invoke_agent Bo", "chat scripted")] * 2,
        ("invoke_agent Bo", "execute_tool add"),
    ]
    assert len({span.context.trace_id for span in spans()}) == 1
    assert not any("SECRET" in span.to_json() for span in spans())
