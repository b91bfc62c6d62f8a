"""Counts and dollars in words."""

from __future__ import annotations

import math


def counted(number: int, noun: str) -> str:
    """The number with its noun, as in "1 run" or "1,200 runs"."""
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def money(dollars: float) -> str:
    """Dollars and cents, as in "$12.50". An amount under a dollar gets up to four significant digits: "$0.001234"."""
    places = 3 - math.floor(math.log10(dollars)) if 0 < dollars < 1 else 2
    whole, _, fraction = f"{dollars:,.{places}f}".partition(".")
    return f"${whole}.{fraction.rstrip('0'):0<2}"
