from dataclasses import replace

from agent_core.testing import ScriptedModel, call
from agent_workers.testing import embedded
from examples import research_team as example
from tests.support.mock_openai import ANSWER


def hand_to(member, task):
    return call(f"transfer_task_to_{member}", task_description=task, expected_output="A sentence.")


def findings(request):
    return " ".join(message.text for message in request.messages if message.role == "tool")


def test_the_writer_answers_with_what_the_others_found():
    team = [
        replace(example.researcher, model=ScriptedModel(call("read_notes", city="Braga"), findings)),
        replace(example.analyst, model=ScriptedModel(call("monthly_profit", city="Braga"), findings)),
        replace(example.writer, model=ScriptedModel(lambda request: f"Braga. {request.messages[-1].text}")),
    ]
    model = ScriptedModel(
        [hand_to("researcher", "Describe Braga."), hand_to("analyst", "Forecast Braga.")],
        lambda request: hand_to("writer", findings(request)),
    )
    with embedded([replace(example.research, model=model, team=team)]) as client:
        handle = client.submit("research", "Porto or Braga?")
        answer = handle.result(timeout=30).content
        members = {event.agent_name for event in handle.events() if event.parent_run_id}

    assert answer.startswith("Braga. Steady trade")
    assert "7000" in answer
    assert members == {"researcher", "analyst", "writer"}


def test_the_script_prints_the_handoffs_and_the_answer(run_directly):
    printed = run_directly("research_team.py", "Ask the analyst.")
    assert "analyst: monthly_profit(city=Porto)" in printed
    assert ANSWER in printed
