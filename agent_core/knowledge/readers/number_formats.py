"""Writes a sheet's number unrounded, with what its format adds to its meaning, as in `P-007`, `7.5%` or `9.5 CHF`."""

from __future__ import annotations

import re
from decimal import Decimal
from functools import lru_cache
from itertools import compress, groupby
from operator import eq, ge, gt, le, lt, ne

_LONGEST = 255
"""Excel takes no longer format."""
_TOKEN = re.compile(r'"[^"]*"|[\\_*].|\[[^\]]*\]|General|.', re.IGNORECASE)
_DIGIT = re.compile(r"[\d#?.,]|General", re.IGNORECASE)
_CONDITION = re.compile(r"\[(<>|[<>]=?|=) *(-?\d+(?:\.\d+)?)\]")
_COMPARE = {"<": lt, "<=": le, ">": gt, ">=": ge, "=": eq, "<>": ne}
_SIGNS = str.maketrans("", "", "-()")
_NOT_A_WHOLE_NUMBER = {".", ",", "/", "?", "%", "e", "general"}


def formatted(value: float, pattern: str) -> str:
    tokens = _section_for(value, _sections(pattern[:_LONGEST]))
    exact = Decimal(value if isinstance(value, int) else f"{value:.15g}")  # Excel shows 15 digits
    places = [at for at, token in enumerate(tokens) if _DIGIT.fullmatch(token)]
    if not places or tokens[places[-1]] == ",":  # a last comma shows thousands, so the text wouldn't fit the number
        return f"{exact:f}"
    if isinstance(value, int) and value >= 0 and _NOT_A_WHOLE_NUMBER.isdisjoint(map(str.lower, tokens)):
        return _filled(tokens, places, str(value))
    before, after = ("".join(map(_text, part)) for part in (tokens[: places[0]], tokens[places[-1] + 1 :]))
    if any(token[0] in '"\\' for token in tokens[places[0] : places[-1]]):  # half of a code's text would mislead
        before = after = ""
    if value < 0:  # the number has its own minus, since a format may show one by colour alone
        before, after = before.translate(_SIGNS), after.translate(_SIGNS)
    return f"{before}{(exact * 100).normalize() if '%' in tokens else exact:f}{after}"


@lru_cache
def _sections(pattern: str) -> list[list[str]]:
    return [list(run) for is_gap, run in groupby(_TOKEN.findall(pattern), ";".__eq__) if not is_gap] or [[]]


def _section_for(value: float, sections: list[list[str]]) -> list[str]:
    """The first whose condition holds. Without conditions, the second is for negative numbers."""
    conditions = [next(filter(None, map(_CONDITION.fullmatch, tokens)), None) for tokens in sections]
    if not any(conditions):
        return sections[1] if value < 0 and len(sections) > 1 else sections[0]
    holds = (not each or _COMPARE[each[1]](value, float(each[2])) for each in conditions)
    return next(compress(sections, holds), [])


def _filled(tokens: list[str], places: list[int], digits: str) -> str:
    """Puts the digits in their places from the right, as in a code or a phone number. The first takes any extra."""
    shown = list(map(_text, tokens))
    for at in reversed(places):
        if tokens[at] in "0#":
            taken = digits if at == places[0] else digits[-1:]
            shown[at], digits = taken or tokens[at].strip("#"), digits.removesuffix(taken)
    return digits + "".join(shown)


def _text(token: str) -> str:
    if token.startswith("[$"):  # a currency and its locale, as in [$€-407]
        return token[2:-1].partition("-")[0]
    if token.startswith(("[", "_", "*")):  # a colour or spacing
        return ""
    return token[1:] if token.startswith("\\") else token.strip('"')
