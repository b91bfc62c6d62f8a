import json
import runpy
from dataclasses import replace

import pytest

from agent_core.testing import ScriptedModel, call
from agent_workers.testing import embedded
from tests.knowledge.conftest import local_embedder  # noqa: F401
from tests.support.mock_openai import ANSWER

pytestmark = pytest.mark.usefixtures("local_embedder")

PAGES = {
    "shipping.md": "# Shipping\n\nParcels leave the warehouse on weekdays, and arrive within three days.",
    "refunds.md": "# Refunds\n\nReturned goods are reimbursed to the original card.",
    "care.md": "# Care\n\nWash cast iron by hand, and dry it at once so that it doesn't rust.",
}


@pytest.fixture(autouse=True)
def handbook(tmp_path, monkeypatch):
    folder = tmp_path / "handbook"
    folder.mkdir()
    for name, text in PAGES.items():
        (folder / name).write_text(text)
    monkeypatch.setenv("DOCS_FOLDER", str(folder))
    monkeypatch.delenv("DOCS_DATABASE_URL", raising=False)


@pytest.mark.parametrize("store", ["LanceDb", "PgVector"])
def test_a_question_that_shares_no_word_with_its_passage_finds_it(store, request, tmp_path, monkeypatch):
    if store == "PgVector":
        monkeypatch.setenv("DOCS_DATABASE_URL", request.getfixturevalue("pgvector_url"))
    monkeypatch.chdir(tmp_path)
    assistant = runpy.run_module("examples.docs_assistant")["docs"]
    assert type(assistant.knowledge.vector_db).__name__ == store
    assistant.knowledge.load()

    model = ScriptedModel(call("search_knowledge_base", query="Can I get my money back?"), "Yes.")
    with embedded([replace(assistant, model=model)]) as client:
        [search] = client.submit("docs", "Can I get my money back?").result(timeout=60).tools

    best, *_ = json.loads(search.result)
    assert (best["name"], best["content"]) == ("refunds.md", PAGES["refunds.md"])


def test_the_script_loads_the_folder_and_answers(run_directly):
    assert ANSWER in run_directly("docs_assistant.py", "Can I get my money back?")
