"""Agents, tools, models and their stores. Nothing here needs Celery."""

from importlib import import_module
from importlib.util import find_spec
from typing import TYPE_CHECKING

from agent_core.agent import Agent
from agent_core.definition.compaction import Compaction
from agent_core.errors import (
    AgentError,
    AuthenticationError,
    BudgetExceeded,
    Conflict,
    ContentFilterError,
    ContextLengthError,
    LimitExceeded,
    ModelProviderError,
    QuotaError,
    RefusalError,
    RetryAgentRun,
    RunTimeout,
    StepFailed,
    StopAgentRun,
    StructuredOutputError,
    UnknownRun,
)
from agent_core.knowledge.base import AgentKnowledge, DocumentKnowledgeBase
from agent_core.knowledge.document import Document
from agent_core.knowledge.vector_db import SearchType, VectorDb
from agent_core.local.pprint import pprint_run_response
from agent_core.memory.memory import Memory
from agent_core.models.base import Model, ModelRequest, Reply, ToolCall
from agent_core.models.price import Price
from agent_core.observability.telemetry import counters
from agent_core.perform.invoke import FunctionCall
from agent_core.storage.base import Storage
from agent_core.tools.context import ToolContext
from agent_core.tools.function import Function, tool
from agent_core.tools.run_functions import RunContext
from agent_core.tools.toolkit import Toolkit
from agent_core.values.events import RunEvent, RunResponseEvent
from agent_core.values.executions import ToolExecution, UserInputField
from agent_core.values.media import Audio, File, Image, Video
from agent_core.values.memories import SessionSummary, UserMemory
from agent_core.values.messages import Message
from agent_core.values.reasoning import NextAction, ReasoningStep, ReasoningSteps
from agent_core.values.response import RunResponse, RunStatus
from agent_core.values.usage import Usage
from agent_core.workflows import workflow

if TYPE_CHECKING:
    from agent_core.knowledge.embedders import Embedder, FastEmbedEmbedder, OpenAIEmbedder
    from agent_core.knowledge.files import FileKnowledgeBase, PDFKnowledgeBase, TextKnowledgeBase
    from agent_core.knowledge.lancedb import LanceDb
    from agent_core.knowledge.pgvector import PgVector
    from agent_core.memory.sql import PostgresMemoryDb, SqliteMemoryDb
    from agent_core.models.azure import AzureOpenAI
    from agent_core.models.claude import Claude
    from agent_core.models.gemini import Gemini
    from agent_core.models.openai_chat import OpenAIChat, OpenAILike
    from agent_core.models.openai_responses import OpenAIResponses
    from agent_core.models.presets import (
        AIMLApi,
        Cerebras,
        DashScope,
        DeepInfra,
        DeepSeek,
        Fireworks,
        Groq,
        HuggingFace,
        LlamaCpp,
        LMStudio,
        MistralChat,
        Nebius,
        Nvidia,
        Ollama,
        OpenRouter,
        Perplexity,
        Sambanova,
        Together,
        vLLM,
        xAI,
    )
    from agent_core.storage.sql import PostgresStorage, SqliteStorage
    from agent_core.tools.mcp import MCPTools

__all__ = [
    "AIMLApi",
    "Agent",
    "AgentError",
    "AgentKnowledge",
    "Audio",
    "AuthenticationError",
    "AzureOpenAI",
    "BudgetExceeded",
    "Cerebras",
    "Claude",
    "Compaction",
    "Conflict",
    "ContentFilterError",
    "ContextLengthError",
    "DashScope",
    "DeepInfra",
    "DeepSeek",
    "Document",
    "DocumentKnowledgeBase",
    "Embedder",
    "FastEmbedEmbedder",
    "File",
    "FileKnowledgeBase",
    "Fireworks",
    "Function",
    "FunctionCall",
    "Gemini",
    "Groq",
    "HuggingFace",
    "Image",
    "LMStudio",
    "LanceDb",
    "LimitExceeded",
    "LlamaCpp",
    "MCPTools",
    "Memory",
    "Message",
    "MistralChat",
    "Model",
    "ModelProviderError",
    "ModelRequest",
    "Nebius",
    "NextAction",
    "Nvidia",
    "Ollama",
    "OpenAIChat",
    "OpenAIEmbedder",
    "OpenAILike",
    "OpenAIResponses",
    "OpenRouter",
    "PDFKnowledgeBase",
    "Perplexity",
    "PgVector",
    "PostgresMemoryDb",
    "PostgresStorage",
    "Price",
    "QuotaError",
    "ReasoningStep",
    "ReasoningSteps",
    "RefusalError",
    "Reply",
    "RetryAgentRun",
    "RunContext",
    "RunEvent",
    "RunResponse",
    "RunResponseEvent",
    "RunStatus",
    "RunTimeout",
    "Sambanova",
    "SearchType",
    "SessionSummary",
    "SqliteMemoryDb",
    "SqliteStorage",
    "StepFailed",
    "StopAgentRun",
    "Storage",
    "StructuredOutputError",
    "TextKnowledgeBase",
    "Together",
    "ToolCall",
    "ToolContext",
    "ToolExecution",
    "Toolkit",
    "UnknownRun",
    "Usage",
    "UserInputField",
    "UserMemory",
    "VectorDb",
    "Video",
    "counters",
    "pprint_run_response",
    "tool",
    "vLLM",
    "workflow",
    "xAI",
]

# These bring in heavy or optional libraries, so each is imported when it is first used.
_LAZY = {
    "Embedder": "knowledge.embedders",
    "FastEmbedEmbedder": "knowledge.embedders",
    "OpenAIEmbedder": "knowledge.embedders",
    "FileKnowledgeBase": "knowledge.files",
    "PDFKnowledgeBase": "knowledge.files",
    "TextKnowledgeBase": "knowledge.files",
    "LanceDb": "knowledge.lancedb",
    "PgVector": "knowledge.pgvector",
    "PostgresMemoryDb": "memory.sql",
    "SqliteMemoryDb": "memory.sql",
    "AzureOpenAI": "models.azure",
    "OpenAIChat": "models.openai_chat",
    "OpenAILike": "models.openai_chat",
    "OpenAIResponses": "models.openai_responses",
    "Claude": "models.claude",
    "Gemini": "models.gemini",
    "AIMLApi": "models.presets",
    "Cerebras": "models.presets",
    "DashScope": "models.presets",
    "DeepInfra": "models.presets",
    "DeepSeek": "models.presets",
    "Fireworks": "models.presets",
    "Groq": "models.presets",
    "HuggingFace": "models.presets",
    "LMStudio": "models.presets",
    "LlamaCpp": "models.presets",
    "MistralChat": "models.presets",
    "Nebius": "models.presets",
    "Nvidia": "models.presets",
    "Ollama": "models.presets",
    "OpenRouter": "models.presets",
    "Perplexity": "models.presets",
    "Sambanova": "models.presets",
    "Together": "models.presets",
    "vLLM": "models.presets",
    "xAI": "models.presets",
    "PostgresStorage": "storage.sql",
    "SqliteStorage": "storage.sql",
    "MCPTools": "tools.mcp",
}
_NEEDS = {"LanceDb": "lancedb", "MCPTools": "mcp", "PgVector": "pgvector"}


if not TYPE_CHECKING:  # a checker that saw this function would accept any misspelt import
    # `import *` leaves out the names whose extra isn't installed.
    __all__ = [name for name in __all__ if name not in _NEEDS or find_spec(_NEEDS[name])]

    def __getattr__(name: str) -> object:
        if name not in _LAZY:
            raise AttributeError(f"module 'agent_core' has no attribute {name!r}")
        return getattr(import_module(f"agent_core.{_LAZY[name]}"), name)
