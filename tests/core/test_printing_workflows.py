"""What `print_response` draws for a workflow."""

from agent_core import ToolContext, workflow
from tests.core.test_printing import printed
from tests.scenarios.scripts import in_order


def test_its_message_and_its_result_are_json():
    @workflow
    def same(value: object) -> object:
        return value

    assert printed(same, 7).count("│ 7 ") == 2
    assert in_order(printed(same, [{"a": 1}]), '[{"a":1}]', "Response", '"a": 1')
    assert in_order(printed(same, None), "Response", "null")


def test_a_question_is_shown_as_one():
    @workflow
    def buy(item: str, context: ToolContext) -> bool:
        return context.confirm(f"Buy {item}?", expires_after=60)

    out = printed(buy, "tea")
    assert "“Buy tea?” awaits an answer until 20" in out
    assert "buy(" not in out
