"""Searching knowledge, by tool and by reference."""

import json

import pytest

from agent_core import AgentKnowledge, Document, DocumentKnowledgeBase, VectorDb
from agent_core.testing import call
from tests.scenarios.scripts import in_order, make, sent


class Shelf(VectorDb):
    """Finds the documents that contain the query."""

    def __init__(self):
        self.documents = []

    def insert(self, documents, filters=None):
        self.documents += documents

    def doc_exists(self, document):
        return document in self.documents

    def search(self, query, limit=5, filters=None):
        allowed = [each for each in self.documents if (filters or {}).items() <= each.meta_data.items()]
        return [each for each in allowed if query in each.content][:limit]

    async def async_search(self, query, limit=5, filters=None):
        return self.search(query, limit, filters)

    def _unused(self, *_):
        pass

    create = exists = drop = delete = name_exists = upsert = _unused


@pytest.fixture
def knowledge():
    shelves = {"days": ("acme", "money"), "post": ("acme", "post"), "rival": ("globex", "money")}
    documents = [
        Document(f"refunds {name}", name=name, meta_data={"tenant": tenant, "topic": topic})
        for name, (tenant, topic) in shelves.items()
    ]
    base = DocumentKnowledgeBase(documents=documents, vector_db=Shelf())
    base.load()
    return base


def names(result):
    return [hit["name"] for hit in json.loads(result)]


def test_the_model_searches_with_a_tool(drive, knowledge):
    agent = make([call("search_knowledge_base", query=query) for query in ("days", "tea")], "ok", knowledge=knowledge)
    [found] = drive(agent).extra_data.references
    hit = {"name": "days", "meta_data": {"tenant": "acme", "topic": "money"}, "content": "refunds days"}
    assert (found.query, found.references) == ("days", [hit])
    assert (json.loads(sent(agent).results[0]), sent(agent).results[1]) == ([hit], "No documents found.")


def test_references_follow_the_input_and_come_before_the_context(drive, knowledge):
    agent = make(
        knowledge=knowledge,
        add_references=True,
        references_format="yaml",
        search_knowledge=False,
        context={"plan": "gold"},
        add_context=True,
    )
    drive(agent, "days")
    assert sent(agent).text.startswith("days")
    assert in_order(sent(agent).text, "content: refunds days", "gold")
    assert sent(agent).tools == {}


def test_a_runs_filters_go_over_the_agents_for_that_run_and_always_apply(drive, knowledge):
    search, filters = call("search_knowledge_base", query="refunds"), {"tenant": "acme", "topic": "post"}
    agent = make(search, "ok", knowledge=knowledge, knowledge_filters=filters)
    assert names(drive(agent, knowledge_filters={"topic": "money"}).tools[0].result) == ["days"]
    assert names(drive(agent).tools[0].result) == ["post"]
    assert drive(agent, knowledge_filters={"unknown": 1}).tools[0].result == "No documents found."


def test_the_models_filters_narrow_the_given_ones_but_never_escape_them(drive, knowledge):
    search = "search_knowledge_base_with_agentic_filters"
    calls = [call(search, query="refunds", filters=each) for each in ({"tenant": "globex", "topic": "money"}, None)]
    agent = make(calls, "ok", knowledge=knowledge, enable_agentic_knowledge_filters=True)
    drive(agent, knowledge_filters={"tenant": "acme"})
    assert (list(sent(agent).tools), "tenant, topic" in sent(agent).system) == ([search], True)
    assert [names(result) for result in sent(agent).results] == [["days"], ["days", "post"]]


def test_a_retriever_alone_replaces_the_search_and_gets_the_filters(drive):
    async def retriever(query, num_documents, agent, filters):
        return [{"name": f"{agent.name} {query} {filters['tenant']}"}] if query == "jam" else None

    agent = make(call("search_knowledge_base", query="jam"), "ok", retriever=retriever, add_references=True)
    drive(agent, "tea", knowledge_filters={"tenant": "acme"})
    assert (sent(agent).texts[0], names(sent(agent).results[0])) == ("tea", ["Ada jam acme"])


def test_a_subclass_that_searches_in_its_own_way_is_always_asked(drive, knowledge):
    class Reversed(AgentKnowledge):
        def search(self, query, num_documents=None, filters=None):
            return super().search(query, num_documents, filters)[::-1]

    agent = make(
        call("search_knowledge_base", query="refunds"), "ok", knowledge=Reversed(vector_db=knowledge.vector_db)
    )
    assert names(drive(agent).tools[0].result) == ["rival", "post", "days"]


def test_what_the_model_adds_is_found_under_the_same_filters(drive, knowledge):
    script = (
        call("add_to_knowledge", query="hours", result="nine to five"),
        call("search_knowledge_base", query="hours"),
    )
    agent = make(*script, "ok", knowledge=knowledge, update_knowledge=True, knowledge_filters={"tenant": "acme"})
    [hit] = json.loads(drive(agent).tools[1].result)
    assert json.loads(hit["content"]) == {"query": "hours", "result": "nine to five"}
