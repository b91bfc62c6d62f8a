"""Splits running text at its paragraphs, sentences or words."""

from __future__ import annotations

import re
from collections.abc import Iterator

from agent_core.support.extras import needs_extra
from agent_core.values.shape import clean

HEADINGS = re.compile(r"#{1,6} .*(\n+#{1,6} .*)*")
WINDOW = 100_000
"""How many characters `split` gives the splitter at once. On one endless sentence, its time grows with their square."""


def split(text: str, size: int, overlap: int = 0, markdown: bool = False) -> list[str]:
    windows = _windows(text, max(WINDOW, 20 * size))
    return [chunk for window in windows for chunk in split_whole(window, size, overlap, markdown)]


def split_whole(text: str, size: int, overlap: int, markdown: bool = False) -> list[str]:
    """Cuts where release 0.1.0 did, so that a file which it stored isn't embedded again or stored twice."""
    with needs_extra("documents"):
        from semantic_text_splitter import MarkdownSplitter, TextSplitter

    splitter = (MarkdownSplitter if markdown else TextSplitter)(size, overlap)
    chunks = [chunk for chunk in splitter.chunks(clean(text)) if chunk.strip()]
    return _attach_headings(chunks) if markdown else chunks


def _windows(text: str, most: int) -> Iterator[str]:
    start = 0
    while len(text) - start > most:
        breaks = (text.rfind(gap, start + most // 2, start + most) for gap in ("\n\n", "\n", " "))
        end = next((at for at in breaks if at > 0), start + most)
        yield text[start:end]
        start = end
    yield text[start:]


def _attach_headings(chunks: list[str]) -> list[str]:
    """Joins each chunk that holds only headings to the next chunk.

    The splitter separates a long section from its heading, and in a search the bare heading would outrank the passage
    with the answer.
    """
    passages: list[str] = []
    for chunk in chunks:
        if passages and HEADINGS.fullmatch(passages[-1]):
            passages[-1] += f"\n\n{chunk}"
        else:
            passages.append(chunk)
    return passages
