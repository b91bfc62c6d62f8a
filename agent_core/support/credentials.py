"""Finds credentials in data and in text, by their names and their forms, and hides them."""

from __future__ import annotations

import json
import re
from collections.abc import Callable
from typing import Any, TypeVar

T = TypeVar("T")

HIDDEN = "[hidden]"

_WORDS = "pass(?:word|wd|phrase)|pwd|secret|token|api.?key|authorization|cookie|credential"
_ENDS_IN_A_WORD = re.compile(rf"(?:{_WORDS})$", re.I)
_NAME = re.compile(rf"(?:{_WORDS}|(?:access|private|secret|signing).?key|auth|webhook(?:.?url)?)s?$", re.I)
_NAME_OF_DATA = re.compile(
    r"(?:page|next|continuation|sync|idempotency|cache|sort|partition|object|s3|file|issue).?(?:token|key)s?$", re.I
)
_SHORTEST_KEY = 16
"""Under a name that only ends in "key", a shorter text is more likely a key to sort by or look up."""
_ORDINARY = re.compile(r".{0,7}|[a-z]{0,11}")
"""A credential like this is hidden only under its own name, since elsewhere it may be an ordinary word."""
_CODE = re.compile(r"[\[{$/].*|[a-z_.]+[(\[].*|[a-z_]+\.[A-Za-z_.]+|None|null|Bearer|Basic")
"""What follows `password=` in a program or a template, and is no password."""

_FORM = re.compile(
    r"""(?<=://)(?:[^\s/?#"'<>,:@]*:[^\s/?#"'<>]+|[\w.-]{16,})(?=@)"""
    r"|(?<![\w-])(?:sk|rk|gsk|xai|hf|whsec|gh[opsu]|github_pat|xox[a-z])[-_][\w-]{0,200}?[A-Za-z0-9]{16}[\w-]*"
    r"|(?<![\w-])(?:AIza[\w-]{35}|A[KS]IA[A-Z0-9]{16}\b|eyJ[\w-]++\.[\w-]++\.[\w-]+)"
    r"|(?<=\bBearer )(?![A-Za-z][a-z]*\b)[\w.~+/=-]{8,}"
    r"|(?<=\bBasic )(?![A-Za-z][a-z]*\b)[A-Za-z0-9+/]{12,}=*"
    r"|(?:(?<=hooks\.slack\.com/services/)|(?<=discord\.com/api/webhooks/))[\w/-]+"
)
_VALUE = re.compile(r"""[^\s"'&;,<>\\]+""")
_SIGNATURE = re.compile(
    rf"(?P<name>[?&#][\w.-]{{0,40}}(?:key|sig|signature|auth|hmac))=(?P<value>{_VALUE.pattern})", re.I
)
_PAIR = re.compile(rf"""(?:{_WORDS})(?P<sign>=(?!=)["']?|\\?["']: ?\\?["'])(?P<value>{_VALUE.pattern})""", re.I)
_BASE64 = re.compile(r"(?:data:[^,]*,)?[A-Za-z0-9+/]{1000,}+=*")

_SPEAKS_OF_A_KEY = re.compile(
    rf"(?:{_WORDS}|credentials|(?<!duplicate )(?<!foreign )(?<!primary )key|authentication|unauthorized)\b", re.I
)
_LONG_WORD = re.compile(r"[\w*+=-]{12,}")


def without_echoed_keys(error: str) -> str:
    """For an error's text. If it speaks of a key, then any long word with a digit in it may be that key."""
    if not _SPEAKS_OF_A_KEY.search(error):
        return error
    return _LONG_WORD.sub(lambda word: HIDDEN if re.search(r"\d", word[0]) else word[0], error)


class Credentials:
    """Remembers the credentials that it has found by their names, so that it can hide them wherever else they are."""

    def __init__(self) -> None:
        self._texts: set[str] = set()
        self._words: set[str] = set()
        """Those from the conversation. There may be thousands, so they are looked up and not searched for."""

    def hidden_in(self, data: T, name: str = "", *, is_inside_one: bool = False) -> T:
        """For settings, such as a context or a state: a copy without the texts whose names are a credential's."""
        value: Any = data
        if isinstance(data, dict):
            inside = is_inside_one or bool(_NAME.search(name) and not _NAME_OF_DATA.search(name))
            value = {key: self.hidden_in(item, str(key), is_inside_one=inside) for key, item in data.items()}
        elif isinstance(data, list | tuple):
            items = [self.hidden_in(item, name, is_inside_one=is_inside_one) for item in data]
            value = tuple(items) if isinstance(data, tuple) else items
        elif isinstance(data, str) and data and _is_secret_setting(name, data):
            bare = data.removeprefix("Bearer ").removeprefix("Basic ")
            if not _ORDINARY.fullmatch(bare):
                self._texts |= {bare, json.dumps(bare, ensure_ascii=False)[1:-1]}  # a prompt shows the context as JSON
            value = HIDDEN
        elif isinstance(data, str) and is_inside_one:  # it may be only a user's name, so it stays elsewhere
            value = HIDDEN
        return data if value == data else value  # an unchanged value keeps its class

    def hidden_everywhere(self, document: T) -> T:
        """A copy of plain JSON without what `hidden_in` has found, or any text that is plainly a credential."""
        if self._texts:
            known = re.compile("|".join(map(re.escape, sorted(self._texts, key=len, reverse=True))))
            document = _with_texts(document, lambda _, text: known.sub(HIDDEN, text))
        document = _with_texts(document, self._without_plain_ones)
        if self._words:
            document = _with_texts(document, lambda _, text: _VALUE.sub(self._unless_known, text))
        return document

    def _without_plain_ones(self, name: str, text: str) -> str:
        if _ENDS_IN_A_WORD.search(name) and _VALUE.fullmatch(text) and self._note(name, text):
            return HIDDEN
        return _PAIR.sub(self._hide_pair, _SIGNATURE.sub(_hide_signature, _FORM.sub(HIDDEN, text)))

    def _hide_pair(self, found: re.Match[str]) -> str:
        name = found.string[max(0, found.start() - 20) : found.start("sign")]
        return found[0].removesuffix(found["value"]) + HIDDEN if self._note(name, found["value"]) else found[0]

    def _note(self, name: str, value: str) -> bool:
        """Whether the value is a credential. A "token" or a "cookie" may be many things, so it must look like one."""
        is_ordinary = bool(_ORDINARY.fullmatch(value))
        if _NAME_OF_DATA.search(name) or _CODE.fullmatch(value):
            return False
        if not is_ordinary:
            self._words.add(value.rstrip("."))
        return not (is_ordinary and name.lower().endswith(("token", "cookie")))

    def _unless_known(self, word: re.Match[str]) -> str:
        return HIDDEN if word[0].rstrip(".") in self._words else word[0]


def _is_secret_setting(name: str, text: str) -> bool:
    is_long_key = name.lower().endswith(("key", "keys")) and len(text) >= _SHORTEST_KEY
    return bool(is_long_key or _NAME.search(name)) and not _NAME_OF_DATA.search(name)


def _hide_signature(found: re.Match[str]) -> str:
    is_data = _NAME_OF_DATA.search(found["name"]) or _ORDINARY.fullmatch(found["value"])
    return found[0] if is_data else f"{found['name']}={HIDDEN}"


def _with_texts(value: Any, change: Callable[[str, str], str], name: str = "") -> Any:
    """A copy of plain JSON in which `change` has got each text with its key. The bytes of media are left alone."""
    if isinstance(value, dict):
        return {key: _with_texts(item, change, key) for key, item in value.items()}
    if isinstance(value, list):
        return [_with_texts(item, change) for item in value]
    return change(name, value) if isinstance(value, str) and not _BASE64.fullmatch(value) else value
