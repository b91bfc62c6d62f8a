"""Which JSON in a reply is its answer."""

import pytest
from pydantic import BaseModel, RootModel

from agent_core.prompts.final_answer import extract, without_thinking
from tests.scenarios.scripts import make, sent

DRAFT, FINAL = '{"approve": true}', '{"approve": false}'


class Verdict(BaseModel):
    approve: bool = True
    note: str = ""


@pytest.mark.parametrize(
    "text",
    [
        f"<think>{DRAFT}</think>{FINAL}",
        f"Perhaps {DRAFT}.\n</think>\n{FINAL}",
        f"[THINK]{DRAFT}[/THINK]{FINAL}",
        f"<|channel|>analysis<|message|>{DRAFT}<|end|><|channel|>final<|message|>{FINAL}",
        f'I could say {{"note": "left open </think> {FINAL}',
        f"At first {DRAFT}, but no:\n```json\n{FINAL}\n```",
        f'{FINAL} See [1], {{}}, {{name}} and {{"other": 1}}.',
        f"{FINAL}<reasoning>Not {DRAFT}.</reasoning>",
        f"{FINAL}\nThis follows {{approve: bool}}.",
        "{ " * 5000 + f"{DRAFT}</think>{FINAL}",
    ],
    ids=lambda text: text[:30],
)
def test_the_answer_is_the_last_attempt_after_the_thinking(text):
    assert extract(text, Verdict) == {"approve": False}


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        (f"<think>{DRAFT}", "no JSON"),
        (f"{DRAFT}</think>I can't say.", "no JSON"),
        (f'{DRAFT} No: {{"approve": "unsure"}}', "approve: Input should be"),
        (f"{DRAFT} No: {{'approve': False}}", "broken"),
        (f'{DRAFT} No: {{"approve": fal', "broken"),
        (f'{DRAFT} No: {{"other": 1, "approve": false,}}', "broken"),
        (f"{DRAFT} No: [{FINAL}]", "object"),
        ("{ " * 5000, "brackets"),
    ],
    ids=lambda text: text[:30],
)
def test_a_draft_never_stands_in_for_an_answer_that_is_missing_or_unfit(text, problem):
    with pytest.raises(ValueError, match=problem):
        extract(text, Verdict)


def test_a_tag_inside_the_answer_is_only_text():
    assert extract('{"note": "</think> {} <think>"}', Verdict) == {"note": "</think> {} <think>"}


@pytest.mark.parametrize("text", ["Hm.</think>No. Bye.", "No.<reasoning>Hm.</reasoning> Bye.", "No. Bye.<think>Hm"])
def test_only_the_thinking_is_taken_out_of_a_free_answer(text):
    assert without_thinking(text) == "No. Bye."


def test_a_list_is_the_last_one_that_fits():
    assert extract('Not ["a"] but ["b"] [1]', RootModel[list[str]]) == ["b"]


@pytest.mark.parametrize(
    ("kind", "value"), [(list[Verdict], [{"approve": False}]), (Verdict | int, 7), (list[int], [])]
)
def test_a_root_that_is_no_object_is_asked_for_inside_one_and_read_from_it(kind, value):
    agent = make({"root": value}, response_model=RootModel[kind])
    assert agent.run("Hi").content == RootModel[kind].model_validate(value)
    asked = sent(agent).response_format["json_schema"]
    assert (asked["strict"], asked["schema"]["type"], list(asked["schema"]["properties"])) == (True, "object", ["root"])
