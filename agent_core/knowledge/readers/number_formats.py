"""Writes a sheet's number unrounded, with what its format adds to its meaning, as in `P-007`, `7.5%` or `9.5 CHF`."""

from __future__ import annotations

import re
from decimal import Decimal
from functools import lru_cache
from itertools import groupby

_LONGEST = 255
"""Excel takes no longer format."""
_TOKEN = re.compile(r'"[^"]*"|[\\_*].|\[[^\]]*\]|General|.', re.IGNORECASE)
_DIGIT = re.compile(r"[\d#?.,]|General", re.IGNORECASE)
_CONDITION = re.compile(r"\[[<>=]")
_PADDED = re.compile(r"0[0 -]*0")
_SIGNS = str.maketrans("", "", "-()")


def formatted(value: float, pattern: str) -> str:
    before, digits, after, is_percentage = _parse(pattern[:_LONGEST], is_negative=value < 0)
    exact = Decimal(value if isinstance(value, int) else f"{value:.15g}")  # Excel shows 15 digits
    if is_percentage:
        number = f"{(exact * 100).normalize():f}"
    elif _PADDED.fullmatch(digits) and isinstance(value, int) and 0 <= value < 10 ** digits.count("0"):
        number = digits.replace("0", "{}").format(*str(value).zfill(digits.count("0")))
    else:
        number = f"{exact:f}"
    return before + number + after


@lru_cache
def _parse(pattern: str, *, is_negative: bool) -> tuple[str, str, str, bool]:
    """The text before the digits, their pattern, the text after them, and whether they are hundredths."""
    sections = [list(run) for is_gap, run in groupby(_TOKEN.findall(pattern), ";".__eq__) if not is_gap] or [[]]
    tokens = sections[1] if is_negative and len(sections) > 1 else sections[0]
    places = [at for at, token in enumerate(tokens) if _DIGIT.fullmatch(token)]
    # A last comma shows thousands, and a condition picks another section. The text may then not fit the number.
    if not places or tokens[places[-1]] == "," or _CONDITION.search(pattern):
        return "", "", "", False
    start, end = places[0], places[-1] + 1
    before, digits, after = ("".join(map(_text, part)) for part in (tokens[:start], tokens[start:end], tokens[end:]))
    if is_negative and len(sections) > 1:  # the number has its own minus, since a format may show one by colour alone
        before, after = before.translate(_SIGNS), after.translate(_SIGNS)
    return before, digits, after, "%" in tokens


def _text(token: str) -> str:
    if token.startswith("[$"):  # a currency and its locale, as in [$€-407]
        return token[2:-1].partition("-")[0]
    if token.startswith(("[", "_", "*")):  # a colour or spacing
        return ""
    return token[1:] if token.startswith("\\") else token.strip('"')
