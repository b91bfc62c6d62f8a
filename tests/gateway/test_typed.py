from typing import Literal, Optional

import pytest

from agent_core import UserInputField
from agent_workers.gateway.user_input import value_of


@pytest.mark.parametrize(
    ("kind", "text", "value"),
    [
        (Optional[str], "12345", "12345"),  # noqa: UP045
        (None | str, "true", "true"),
        (Literal["1", "2"], "1", "1"),
        (Literal[1, 2], "1", 1),
        (int | None, "7", 7),
        (list[str] | None, '["a"]', ["a"]),
        (dict[str, int], '{"a": 1}', {"a": 1}),
        (bool, "yes", True),
    ],
)
def test_what_is_typed_gets_the_type_that_the_tool_declares(kind, text, value):
    stored = UserInputField.from_dict(UserInputField(name="field", field_type=kind).to_dict())

    assert repr(value_of(stored, text)) == repr(value)
