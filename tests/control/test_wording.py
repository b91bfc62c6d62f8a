"""What people are shown of a run's message and of a model's error."""

import pytest

from agent_core import Image, Message
from agent_core.errors import AuthenticationError, ModelProviderError
from agent_core.local.printing import message_text
from agent_core.models.failures import provider_error
from agent_core.values.failure import Failure
from tests.control.test_finding import change, found
from tests.scenarios.scripts import make


def test_a_run_given_messages_shows_what_the_user_said_last(stage):
    parts = [{"type": "text", "text": "It is broken"}, {"type": "image_url", "image_url": {"url": "data:picture"}}]
    messages = [
        Message(role="user", content="Hello"),
        Message(role="assistant", content="How can I help?"),
        Message(role="user", content="My kettle", images=[Image(content=b"picture")]),
        Message(role="user", content=parts),
    ]
    done = stage.submit(agent := make("Sorry"), None, messages=messages)
    stage.work()
    pending = stage.submit(agent, None, messages=messages)

    def shown():
        return {run.message for run in (*stage.client.list(), stage.client.get(done.run_id))}

    assert shown() == {pending.message} == {"My kettle\nIt is broken"}
    for columns in {"request": "{}"}, {"message_text": None}:  # as earlier releases leave them
        change(stage, **columns)
        assert shown() == {pending.message}
        assert found(stage, text="is broken") == [pending.run_id, done.run_id]


@pytest.mark.parametrize(
    ("message", "text"),
    [
        ({"role": "user", "content": "Hi"}, "Hi"),
        ({"role": "admin", "team": "north"}, '{"role":"admin","team":"north"}'),
        ([{"type": "fruit"}], '[{"type":"fruit"}]'),
        ([{"type": "image_url", "image_url": {"url": "data:picture"}}], ""),
    ],
)
def test_data_that_looks_like_a_message_is_shown_as_json(message, text):
    assert message_text(message) == text


@pytest.mark.parametrize(
    ("error", "text"),
    [
        (provider_error({"message": "Bad gateway"}, 502), "HTTP 502: Bad gateway"),
        (provider_error({"message": "Wrong key"}, 401), "HTTP 401: Wrong key"),
        (ModelProviderError("Overloaded", 529), "HTTP 529: Overloaded"),
        (ModelProviderError("429 Too Many Requests", 429), "429 Too Many Requests"),
        (ModelProviderError("Connection error: refused"), "Connection error: refused"),
        (AuthenticationError("There is no API key.", 401), "There is no API key."),
    ],
)
def test_a_status_is_shown_only_if_a_provider_sent_it(error, text):
    assert Failure.from_dict(Failure.of(error).to_dict()).text == text


@pytest.mark.parametrize(("status", "text"), [((), "No"), ((400,), "HTTP 400: No"), ((502,), "HTTP 502: No")])
def test_a_model_of_the_users_is_taken_at_its_word_for_the_status(stage, status, text):
    run = stage.submit(make(ModelProviderError("No", *status)), "Go")
    stage.work()
    assert [step.error for step in run.steps() if step.kind == "model"] == [text]
