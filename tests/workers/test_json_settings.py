"""The settings that are written as JSON, which a shell easily mangles."""

import pytest

from agent_workers import Settings, SetupError


@pytest.mark.parametrize("name", ["AGENT_WORKERS_API_KEYS", "AGENT_WORKERS_WEBHOOK_SECRETS"])
@pytest.mark.parametrize(("text", "position"), [("hunter2", 1), ("{acme: hunter2}", 2)])
def test_text_that_is_not_json_is_refused_by_its_variable_and_never_quoted(monkeypatch, name, text, position):
    monkeypatch.setenv(name, text)

    with pytest.raises(SetupError, match=f"{name} is wrong.*JSON such as .* character {position}") as caught:
        Settings(_env_file=None)

    assert "hunter2" not in str(caught.value)
