"""An option is declared once. These tests fail if a new one would be accepted and then dropped."""

import dataclasses
import inspect
from typing import get_type_hints
from unittest.mock import create_autospec

import pytest

from agent_core import Agent, Model
from agent_core.values.options import ContinueOptions
from agent_core.values.outcomes import Resume
from agent_core.values.request import RunInput, RunSpec
from agent_workers.client.remote_agent import RemoteAgent
from agent_workers.client.request import SubmitOptions
from agent_workers.ledger.submit import Submission
from agent_workers.views import RequestSummary
from agent_workers.webhooks import WEBHOOK


def test_every_option_of_a_run_has_a_field_that_keeps_it():
    kept = {*RunSpec.model_fields, *RunInput.model_fields, *RequestSummary.model_fields, WEBHOOK}
    kept |= {"session_state"}  # as `RunInput.state_changes`
    kept |= {field.name for field in dataclasses.fields(Submission)}
    assert SubmitOptions.__annotations__.keys() - kept == set(), "Add a field of that name to RunSpec."


def test_every_option_of_continuing_names_the_run_or_reaches_it():
    reaching = Resume.model_fields.keys() & RunSpec.model_fields.keys()
    assert ContinueOptions.__annotations__.keys() - reaching == {"session_id", "user_id"}, "Add a field to Resume."


def test_tools_that_read_signatures_see_the_options():
    assert get_type_hints(Agent.__init__)["model"] == Model | str | None
    assert get_type_hints(Agent.run)["user_id"] == str | None
    assert inspect.signature(Agent.print_response).parameters["show_message"].default is True

    create_autospec(RemoteAgent, instance=True).run("Hi", priority="high")
    with pytest.raises(TypeError, match="priority"):
        create_autospec(Agent, instance=True).run("Hi", priority="high")
