"""Cuts a text that is too long for a model into pieces, and gives it the mean of their vectors."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator

Vector = list[float]


def embed_in_pieces(
    texts: list[str], cut: Callable[[str], Iterable[str]], embed: Callable[[list[str]], Iterable[Vector]]
) -> list[Vector]:
    """A vector for each text. `embed` gets the pieces of all the texts at once."""
    split = [list(cut(text)) for text in texts]
    vectors = iter(embed([piece for pieces in split for piece in pieces]))
    return [_weighted_mean([(next(vectors), len(piece)) for piece in pieces]) for pieces in split]


def by_bytes(text: str, most: int) -> Iterator[str]:
    rest = memoryview(text.encode())
    while rest:
        # If the cut falls inside a character, decoding drops that character, and the next piece starts with it.
        piece = str(rest[:most], errors="ignore")
        rest = rest[len(piece.encode()) :]
        yield piece


def halves(text: str) -> tuple[str, str]:
    """Cuts at a space near the middle, or else at the middle."""
    middle = len(text) // 2
    space = text.rfind(" ", middle // 2 + 1, middle + 1)
    at = middle if space < 0 else space
    return text[:at], text[at:]


def _weighted_mean(parts: list[tuple[Vector, int]]) -> Vector:
    if len(parts) == 1:
        return parts[0][0]
    total = sum(weight for _, weight in parts)
    return [sum(vector[axis] * weight for vector, weight in parts) / total for axis in range(len(parts[0][0]))]
