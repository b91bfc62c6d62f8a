"""How keyword and hybrid searches rank, in both stores.

An index of words splits `XK-4821-B` into three words, so it can't tell that code from `B-4821-XK` or `XK-4821-B-2`.
It only narrows the search here. Each passage that it offers is then checked for the whole code.
"""

from __future__ import annotations

import math
import re
from collections import defaultdict
from collections.abc import Callable, Iterable

from agent_core.knowledge.document import Document
from agent_core.knowledge.rows import digest

Matching = Callable[[str, str, int], list[Document]]
"""A store's search of its index, with the arguments `words`, `required` and `limit`."""

MAX_QUERY = 1000
"""How many of a query's characters are searched for as words. Codes are taken from all of it."""
MAX_CODES = 16
"""How many of a query's codes are looked up, the longest first."""
MAX_WORD = 200
"""The most characters in a code, and the most bytes in a word of LanceDB's index."""

CANDIDATES = 20
"""The fewest passages that are taken from a ranking before it is merged with others."""

_JOINED_WORDS = re.compile(r"[^\W_]+(?:[-_./][^\W_]+)*")
_IS_CODE = re.compile(r"[\d_]|\W\w+\W")
"""A digit, an underscore or three joined parts make a code. `well-known` is just two words."""
_QUANTITY = re.compile(r"(0|[1-9]\d{0,3})(\.\d+)?")
_HYPHENS = re.compile("[\u2010-\u2013\u2212]")
"""Word processors, PDFs and models write these in place of a hyphen."""


def by_keyword(matching: Matching, query: str, limit: int) -> list[Document]:
    """The passages that have one of the query's codes, and then those that have any of its words."""
    return _then_by_words(_by_code(matching, query, max(limit, CANDIDATES)), matching, query, limit)


def hybrid(matching: Matching, nearest: Callable[[int], list[Document]], query: str, limit: int) -> list[Document]:
    """Passages with one of the query's codes lead, but get only half of the places, to leave room for a paraphrase."""
    many = max(2 * limit, CANDIDATES)
    by_code = _by_code(matching, query, many)
    merged = _merged(_then_by_words(by_code, matching, query, many), nearest(many))
    return _distinct(by_code[: math.ceil(limit / 2)] + merged)[:limit]


def _by_code(matching: Matching, query: str, limit: int) -> list[Document]:
    scored: list[tuple[Document, float]] = []
    for code in _codes(query):
        holders = _holders(matching, query, code, limit)
        quantity = _QUANTITY.fullmatch(code)
        # A number that many passages have, like the 30 of "within 30 days", identifies none of them.
        if not holders or (quantity and len(holders) >= CANDIDATES):
            continue
        # A long or rare code says more than a short or common one. What may be a quantity counts half.
        weight = len(code) / (1 + math.log(len(holders))) / (2 if quantity else 1)
        scored += [(each, weight) for each in holders]
    return _by_total(scored)


def _then_by_words(first: list[Document], matching: Matching, query: str, limit: int) -> list[Document]:
    by_words = matching(query[:MAX_QUERY], "", limit) if len(first) < limit else []
    return _distinct(first + by_words)[:limit]


def _codes(query: str) -> list[str]:
    joined = _JOINED_WORDS.findall(_HYPHENS.sub("-", query))
    found = {each.lower(): each for each in joined if len(each) <= MAX_WORD and _IS_CODE.search(each)}
    return sorted(found.values(), key=len, reverse=True)[:MAX_CODES]


def _holders(matching: Matching, query: str, code: str, limit: int) -> list[Document]:
    """The best passages that have the whole code. Any number of others may have its parts and rank above them."""
    asked = 2 * limit
    while True:
        offered = matching(query[:MAX_QUERY], code, asked)
        holders = [each for each in offered if _has(each.content, code)]
        if len(holders) >= limit or len(offered) < asked:
            return holders[:limit]
        asked *= 16


def _has(text: str, code: str) -> bool:
    text, code = _HYPHENS.sub("-", text), code.lower()
    return code in text.lower() and code in map(str.lower, _JOINED_WORDS.findall(text))  # the first test is for speed


def _merged(*rankings: list[Document]) -> list[Document]:
    """Merges by rank, because a distance and a keyword score have no common scale.

    Reciprocal rank fusion usually adds 60 to each rank. Then any passage in both rankings beats the best of either, so
    a paraphrase, which is in only one, would be lost.
    """
    return _by_total((each, 1 / (1 + rank)) for ranking in rankings for rank, each in enumerate(ranking, 1))


def _distinct(documents: list[Document]) -> list[Document]:
    return _by_total((each, 0) for each in documents)


def _by_total(scored: Iterable[tuple[Document, float]]) -> list[Document]:
    """Each document once, by the sum of its scores. Equals keep their order."""
    documents: dict[str, Document] = {}
    totals: defaultdict[str, float] = defaultdict(float)
    for document, score in scored:
        documents[key := digest(vars(document))] = document
        totals[key] += score
    return [documents[key] for key in sorted(totals, key=lambda key: -totals[key])]
