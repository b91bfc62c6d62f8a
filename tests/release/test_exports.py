"""The public names. Once released, one may be added but never taken away."""

import re
from importlib import import_module
from pathlib import Path

import pytest

from agent_core import Model, Storage, VectorDb

ROOT = Path(__file__).parents[2]

RELEASED = {
    "agent_core": """
        Agent AgentError AgentKnowledge Audio AuthenticationError AzureOpenAI BudgetExceeded Conflict
        ContentFilterError ContextLengthError Document DocumentKnowledgeBase Embedder FastEmbedEmbedder File Function
        FunctionCall Image LanceDb LimitExceeded MCPTools Memory Message Model ModelProviderError ModelRequest
        NextAction OpenAIChat OpenAIEmbedder OpenAILike OpenAIResponses PDFKnowledgeBase PgVector PostgresMemoryDb
        PostgresStorage QuotaError ReasoningStep ReasoningSteps RefusalError Reply RetryAgentRun RunEvent RunResponse
        RunResponseEvent RunStatus RunTimeout SessionSummary SqliteMemoryDb SqliteStorage StopAgentRun Storage
        StructuredOutputError TextKnowledgeBase ToolCall ToolContext ToolExecution Toolkit UnknownRun Usage
        UserInputField UserMemory VectorDb Video counters tool
    """,
    "agent_core.testing": "ScriptedModel call",
    "agent_workers": """
        AsyncClient AsyncRunHandle BudgetExceeded Client Conflict LimitExceeded RunFailed RunHandle RunRequest
        RunStatus RunTimeout SessionBusy Settings SetupError TooManyRuns ToolContext Unauthorized Unavailable
        UnknownAgent UnknownRun WorkerLost install
    """,
    "agent_workers.testing": "embedded",
}
"""What release 0.1.0 exports."""

ADDED = {
    "agent_core": """
        Compaction FileKnowledgeBase Price RunContext SearchType StepFailed pprint_run_response workflow
        Claude Gemini AIMLApi Cerebras DashScope DeepInfra DeepSeek Fireworks Groq HuggingFace LMStudio LlamaCpp
        MistralChat Nebius Nvidia Ollama OpenRouter Perplexity Sambanova Together vLLM xAI
    """,
    "agent_core.testing": "ReplayError replay",
    "agent_workers": "celery_tool",
}


def names_in(listing):
    return {name for names in listing.values() for name in names.split()}


def names_in_code(pages):
    """Only code counts, since prose has words such as "Together" and "workflow" too."""
    code = (each for page in pages for each in re.findall(r"(?s)```.*?```|`[^`]+`", page.read_text()))
    return {name for each in code for name in re.findall(r"\w+", each)}


@pytest.mark.parametrize("name", RELEASED)
def test_a_module_exports_exactly_its_public_names(name):
    module = import_module(name)
    assert sorted(module.__all__) == sorted([*RELEASED[name].split(), *ADDED.get(name, "").split()])
    assert all(hasattr(module, each) for each in module.__all__)


def test_every_released_name_is_in_the_docs():
    words = {word for page in (ROOT / "docs").glob("*.md") for word in re.findall(r"\w+", page.read_text())}
    assert names_in(RELEASED) - words == set()


def test_a_name_is_added_only_if_the_manual_uses_it():
    """The reference doesn't count, since it is generated from the exports. Nor does the map of the source."""
    pages = [page for page in (ROOT / "docs").glob("*.md") if page.name not in ("reference.md", "architecture.md")]
    assert names_in(ADDED) - names_in_code([ROOT / "README.md", *pages]) == set()


@pytest.mark.parametrize(
    ("base", "required"),
    [
        (Model, "respond"),
        (Storage, "delete_session get_all_session_ids head paused runs save take_pause"),
        (VectorDb, "create delete doc_exists drop exists insert name_exists search upsert"),
    ],
)
def test_a_users_subclass_needs_no_method_that_it_did_not_need_before(base, required):
    assert base.__abstractmethods__ <= set(required.split())
