"""The words that some models were trained to find before a query and before a passage. fastembed adds none."""

from __future__ import annotations

import re

Prefixes = tuple[str, str]
"""What goes before a query, and what goes before a passage."""

NO_PREFIXES = ("", "")

_WEB_SEARCH = "Instruct: Given a web search query, retrieve relevant passages that answer the query"

# The first pattern that is found in a model's id counts. Ids of the same families are often added as custom models.
_FAMILIES: dict[str, Prefixes] = {
    r"\be5-.*instruct": (f"{_WEB_SEARCH}\nQuery: ", ""),
    r"\be5-(small|base|large)": ("query: ", "passage: "),
    r"nomic-embed-text": ("search_query: ", "search_document: "),
    r"arctic-embed-\w+-v2": ("query: ", ""),
    r"arctic-embed|mxbai-embed-large|bge-\w+-en\b": ("Represent this sentence for searching relevant passages: ", ""),
    r"bge-\w+-zh\b": ("为这个句子生成表示以用于检索相关文章\N{FULLWIDTH COLON}", ""),
    r"embeddinggemma": ("task: search result | query: ", "title: none | text: "),
    r"qwen3-embedding|papr-embed": (f"{_WEB_SEARCH}\nQuery:", ""),
    r"\bstella[-_]en": (f"{_WEB_SEARCH}.\nQuery: ", ""),
}


def usual_prefixes(model: str) -> Prefixes:
    found = (prefixes for pattern, prefixes in _FAMILIES.items() if re.search(pattern, model, re.IGNORECASE))
    return next(found, NO_PREFIXES)
