"""Each TypedDict that tells a type checker the keywords of `**options` matches the class that receives them."""

from typing import get_type_hints

import pytest

from agent_core import Function, Model, Toolkit, UserMemory
from agent_core.testing import _ModelOptions
from agent_core.tools.options import ToolOptions
from agent_core.tools.toolkit import ToolkitOptions
from agent_core.values.memories import _OtherFields


@pytest.mark.parametrize(
    ("options", "receiver", "left_out", "added"),
    [
        (ToolOptions, Function, {"_", "entrypoint"}, {"name": str | None}),
        (ToolkitOptions, Toolkit.__init__, {"name", "return"}, {}),
        (_ModelOptions, Model, {"provider", "id"}, {}),
        (_OtherFields, UserMemory, {"memory", "topics", *get_type_hints(UserMemory.__base__)}, {}),
    ],
)
def test_the_keywords_have_the_names_and_types_of_the_parameters(options, receiver, left_out, added):
    parameters = {name: hint for name, hint in get_type_hints(receiver).items() if name not in left_out}
    assert get_type_hints(options) == parameters | added
