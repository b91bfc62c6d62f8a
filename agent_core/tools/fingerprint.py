"""What a tool's result may depend on besides its arguments: its code, and the values that it was built with."""

from __future__ import annotations

from collections.abc import Callable
from enum import Enum
from functools import lru_cache
from pathlib import PurePath
from types import CodeType
from typing import Any

from agent_core.tools.callables import layers
from agent_core.tools.digest import built_with, digest

_SETTINGS = (str, bool, tuple, Enum, PurePath)
"""A tool may count or log its calls, but a change to a value of these types is one of its settings."""


class Fingerprint:
    """Taken before a call. It leaves out the tool's own bookkeeping, or one that counts its calls would never hit."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function
        self._before = self._digests()
        self._originals = {place: _stands_for(place).get(now, now) for place, (now, _) in self._before.items()}
        self.value = [(name, original) for (*_, name), original in self._originals.items()]

    def still_holds(self) -> bool:
        """Call it after the tool has run. False if a setting has changed meanwhile."""
        holds = True
        for place, (now, is_setting) in self._digests().items():
            if place in self._before and now != self._before[place][0]:
                _stands_for(place).clear()
                _stands_for(place).update({} if is_setting else {now: self._originals[place]})
                holds &= not is_setting
        return holds

    def _digests(self) -> dict[tuple[object, int, str], tuple[str, bool]]:
        """By the tool, the value's holder and its name. What another tool of a toolkit changes isn't this one's own."""
        tool = next(iter(_codes(self._function)), None)
        found = built_with(self._function)
        return {(tool, id(holder), name): (digest(each), isinstance(each, _SETTINGS)) for holder, name, each in found}


@lru_cache(maxsize=4096)
def _stands_for(place: tuple[object, int, str]) -> dict[str, str]:
    """The digest that the tool's latest call left in this place, with the one from before any of its calls."""
    return {}


def mentions(function: Callable[..., Any], word: str) -> bool:
    """Whether the word is in a name or a constant of the function's own code."""
    codes = _codes(function)
    for code in codes:
        codes += [each for each in code.co_consts if isinstance(each, CodeType)]
        if any(isinstance(each, str) and each.endswith(word) for each in (*code.co_names, *code.co_consts)):
            return True
    return False


def _codes(function: Callable[..., Any]) -> list[CodeType]:
    """Innermost first."""
    found = (getattr(each, "__code__", None) or getattr(each.__call__, "__code__", None) for each in layers(function))
    return [code for code in found if code][::-1]
