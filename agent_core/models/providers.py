"""Providers' addresses. Each provider goes by its name in OpenTelemetry's GenAI conventions."""

from __future__ import annotations

import os
import re
from functools import lru_cache
from urllib.parse import urlsplit

OPENAI = "openai"
AZURE = "azure.ai.openai"
CEREBRAS = "cerebras"
DEEPSEEK = "deepseek"
GEMINI = "gcp.gemini"
GROQ = "groq"
MISTRAL = "mistral_ai"
MOONSHOT = "moonshot"

OPENAI_ADDRESS, OPENAI_ADDRESS_VARIABLE = "https://api.openai.com/v1", "OPENAI_BASE_URL"

UNSIGNED = "skip_thought_signature_validator"
"""What Gemini takes as the signature of a call that it didn't make."""

_HOSTS = {
    OPENAI: r"api\.openai\.com",
    AZURE: r"(openai|cognitiveservices|services\.ai)\.azure\.(com|us|cn)",
    "azure.ai.inference": r"(models|inference)\.ai\.azure\.com",
    "anthropic": r"api\.anthropic\.com",
    "aws.bedrock": r"bedrock-[\w.-]+\.(amazonaws\.com|api\.aws)",
    "cohere": r"api\.cohere\.(ai|com)",
    DEEPSEEK: r"api\.deepseek\.com",
    GEMINI: r"generativelanguage\.googleapis\.com",
    "gcp.vertex_ai": r"([\w-]+-)?aiplatform\.googleapis\.com",
    GROQ: r"api\.groq\.com",
    "ibm.watsonx.ai": r"ml\.cloud\.ibm\.com",
    MISTRAL: r"mistral\.ai",
    "perplexity": r"api\.perplexity\.ai",
    "x_ai": r"api\.x\.ai",
    # The conventions have no name for these, and allow one of our own.
    CEREBRAS: r"api\.cerebras\.ai",
    "fireworks": r"api\.fireworks\.ai",
    MOONSHOT: r"api\.moonshot\.(ai|cn)",
    "openrouter": r"openrouter\.ai",
    "together": r"api\.together\.(ai|xyz)",
}


@lru_cache(maxsize=256)
def provider_at(address: str) -> str | None:
    """None for an address that we don't know, such as a proxy's or a local server's."""
    try:
        host = urlsplit(address).hostname or ""
    except ValueError:  # the request will say what is wrong with the address
        return None
    return next((name for name, domain in _HOSTS.items() if re.fullmatch(rf"(.+\.)?{domain}", host)), None)


def configured_address() -> str:
    """The address in `OPENAI_BASE_URL`, or "" if there is none."""
    return first_variable(OPENAI_ADDRESS_VARIABLE)


def first_variable(*names: str) -> str:
    """The value of the first of these environment variables that isn't blank, or "". A file's newline is stripped."""
    for name in names:
        if value := os.environ.get(name, "").strip():
            return value
    return ""
