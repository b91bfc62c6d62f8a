"""The public names. Once released, one may be added but never taken away."""

import re
from importlib import import_module
from pathlib import Path

import pytest

from agent_core import Model, Storage, VectorDb

ROOT = Path(__file__).parents[2]

PUBLIC = {
    "agent_core": """
        Agent AgentError AgentKnowledge Audio AuthenticationError AzureOpenAI BudgetExceeded Compaction Conflict
        ContentFilterError ContextLengthError Document DocumentKnowledgeBase Embedder FastEmbedEmbedder File Function
        FunctionCall Image LanceDb LimitExceeded MCPTools Memory Message Model ModelProviderError ModelRequest
        NextAction OpenAIChat OpenAIEmbedder OpenAILike OpenAIResponses PDFKnowledgeBase PgVector PostgresMemoryDb
        PostgresStorage Price QuotaError ReasoningStep ReasoningSteps RefusalError Reply RetryAgentRun RunEvent
        RunResponse RunResponseEvent RunStatus RunTimeout SessionSummary SqliteMemoryDb SqliteStorage StopAgentRun
        Storage StructuredOutputError TextKnowledgeBase ToolCall ToolContext ToolExecution Toolkit UnknownRun Usage
        UserInputField UserMemory VectorDb Video counters tool workflow StepFailed pprint_run_response SearchType
        Claude Gemini AIMLApi Cerebras DashScope DeepInfra DeepSeek Fireworks Groq HuggingFace LMStudio LlamaCpp
        MistralChat Nebius Nvidia Ollama OpenRouter Perplexity Sambanova Together vLLM xAI
        FileKnowledgeBase RunContext
    """,
    "agent_core.testing": "ReplayError ScriptedModel call replay",
    "agent_workers": """
        AsyncClient AsyncRunHandle BudgetExceeded Client Conflict LimitExceeded RunFailed RunHandle RunRequest
        RunStatus RunTimeout SessionBusy Settings SetupError TooManyRuns ToolContext Unauthorized Unavailable
        UnknownAgent UnknownRun WorkerLost celery_tool install
    """,
    "agent_workers.testing": "embedded",
}


@pytest.mark.parametrize("name", PUBLIC)
def test_a_module_exports_exactly_its_public_names(name):
    module = import_module(name)
    assert sorted(module.__all__) == sorted(PUBLIC[name].split())
    assert all(hasattr(module, each) for each in module.__all__)


def test_every_public_name_is_in_the_manual():
    words = {word for page in (ROOT / "docs").glob("*.md") for word in re.findall(r"\w+", page.read_text())}
    assert {each for names in PUBLIC.values() for each in names.split()} - words == set()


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
