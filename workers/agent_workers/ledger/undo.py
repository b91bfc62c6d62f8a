"""How to get an earlier session state back from a later one, in a text that is about as long as the change.

A patch is a list that starts with its kind:

    ["was", value]                    the value was another
    ["new"]                           the dict lacked this key
    ["keys", {key: patch}, order]     some of a dict's keys differed, and their order too if one is given
    ["items", {index: patch}]         some of a list's items differed
    ["part", start, end]              the text or list was this part of what it is now
    ["joined", patch, ...]            the list was what these patches give, end to end
"""

from __future__ import annotations

import copy
import json
from collections.abc import Iterable
from itertools import chain, islice, takewhile
from typing import Any

from agent_core.values.python_types import rebuilt, spelt
from agent_core.values.request import is_same

_MOST_SHIFTS_TRIED = 8
"""Trying every shift of a list of repeated items would take quadratic time."""


def between(before: dict[str, Any], after: dict[str, Any]) -> str:
    """The text with which `apply` turns `after` into `before`. It is empty if they are the same."""
    return "" if is_same(before, after) else json.dumps(spelt(_patch(before, after), []), separators=(",", ":"))


def apply(text: str, after: dict[str, Any]) -> dict[str, Any]:
    return dict(_patched(json.loads(text, object_hook=rebuilt), after)) if text else after


def _patch(old: Any, new: Any) -> list[Any]:
    if type(old) is type(new) and isinstance(old, dict):
        patches: dict[Any, list[Any]] = {key: ["new"] for key in new if key not in old}
        patches |= {key: ["was", old[key]] for key in old if key not in new}
        patches |= {key: _patch(old[key], new[key]) for key in old if key in new and not is_same(old[key], new[key])}
        order = [*(key for key in new if key in old), *(key for key in old if key not in new)]
        return ["keys", patches, None if is_same(order, list(old)) else list(old)]
    if type(old) is type(new) and type(old) in (list, tuple):
        return _list_patch(old, new)
    if type(old) is type(new) is str and (start := new.find(old)) >= 0:
        return ["part", start, start + len(old)]
    return ["was", old]


def _list_patch(old: Any, new: Any) -> list[Any]:
    """Leaves out the ends that are the same, and what has only moved between them, as in a window of recent items."""
    head = _count_same(old, new)
    tail = _count_same(reversed(old[head:]), reversed(new[head:]))
    gone, come = old[head : len(old) - tail], new[head : len(new) - tail]
    if shift := _shift(gone, come):
        middle = [["was", gone[:shift]], ["part", head, head + len(gone) - shift]]
    elif shift := _shift(come, gone):
        middle = [["part", head + shift, head + len(come)], ["was", gone[len(come) - shift :]]]
    elif len(old) != len(new):
        middle = [["was", gone]]
    else:
        differing = (at for at in range(head, len(old) - tail) if not is_same(old[at], new[at]))
        return ["items", {at: _patch(old[at], new[at]) for at in differing}]
    return ["joined", ["part", 0, head], *middle, ["part", len(new) - tail, len(new)]]


def _shift(first: Any, second: Any) -> int | None:
    """How many items, up to half, to drop from the start of `first` so that `second` starts with the rest."""
    shifts = (at for at in range(1, len(first) // 2 + 1) if len(first) - at <= len(second))
    likely = islice((at for at in shifts if is_same(first[at], second[0])), _MOST_SHIFTS_TRIED)
    return next((at for at in likely if all(map(is_same, first[at:], second))), None)


def _count_same(old: Iterable[Any], new: Iterable[Any]) -> int:
    return sum(takewhile(bool, map(is_same, old, new)))


def _patched(patch: list[Any], new: Any) -> Any:
    match patch:
        case ["keys", patches, order]:
            values = {key: value for key, value in new.items() if patches.get(key) != ["new"]}
            values |= {key: _patched(each, new.get(key)) for key, each in patches.items() if each != ["new"]}
            (old := copy.copy(new)).clear()  # an empty dict of the same class
            for key in order or values:
                old[key] = values[key]
            return old
        case ["items", patches]:
            return type(new)(_patched(patches[at], item) if at in patches else item for at, item in enumerate(new))
        case ["joined", *patches]:
            return type(new)(chain.from_iterable(_patched(each, new) for each in patches))
        case ["part", start, end]:
            return new[start:end]
    return patch[1]
