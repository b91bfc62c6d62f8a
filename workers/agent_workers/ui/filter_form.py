"""The filters of `filters.py`, as the fields of a form and the parameters of a URL."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta
from typing import Any

from agent_workers.filters import FILTERS, read_filters

_OFF, _ON = ("", "0", "f", "false", "n", "no", "off"), ("1", "t", "true", "y", "yes", "on")
_DAYS_AGO = {"today": 0, "yesterday": 1}
"""Only the form takes these words, since its labels say that its days are those of UTC."""


@dataclass(frozen=True)
class Field:
    name: str
    """The filter's name, which a URL may use too."""
    parameter: str
    """Its name in the form, which is its flag's: `user` for `user_id`."""
    label: str
    help: str
    is_switch: bool
    is_time: bool


def _field(name: str) -> Field:
    flag = FILTERS[name]
    words = flag.name.removeprefix("--").split("-")
    label = "Phrase" if name == "text" else " ".join(words).capitalize()
    is_switch = flag.metavar is None and name != "status"
    return Field(name, "_".join(words), label, flag.help, is_switch, is_time=flag.metavar == "WHEN")


class FilterForm:
    def __init__(self, query: Mapping[str, str]) -> None:
        self.fields = {field.parameter: field for field in map(_field, FILTERS)}
        typed = {parameter: _typed(field, query) for parameter, field in self.fields.items()}
        self.typed = {parameter: text for parameter, text in typed.items() if text}
        """The text of each filter that is set, by parameter."""

    def read(self) -> dict[str, Any]:
        """The filters as backends take them. Raises `ValueError` for a wrong one."""
        given = {self.fields[each].name: _value(self.fields[each], text) for each, text in self.typed.items()}
        filters = read_filters(given, UTC)
        if "since" in filters and "until" in filters and filters["until"] <= filters["since"]:
            raise ValueError("until must be later than since. A date counts from its start, so give the day after.")
        return filters

    def fixed(self, filters: Mapping[str, Any]) -> dict[str, str]:
        """Like `typed`, with the times that `read` gave. An age such as 2h would mean other runs a minute later."""
        times = {each: filters[self.fields[each].name] for each in self.typed if self.fields[each].is_time}
        return self.typed | {each: time.isoformat(" ").removesuffix("+00:00") for each, time in times.items()}

    def without(self, parameter: str) -> dict[str, str]:
        return {each: text for each, text in self.typed.items() if each != parameter}


def _typed(field: Field, query: Mapping[str, str]) -> str:
    text = (query.get(field.parameter) or query.get(field.name, "")).strip()
    return "" if field.is_switch and text.lower() in _OFF else text


def _value(field: Field, text: str) -> str | bool | date:
    if field.is_time and text.lower() in _DAYS_AGO:
        return datetime.now(UTC).date() - timedelta(days=_DAYS_AGO[text.lower()])
    if field.is_switch and text.lower() not in _ON:
        raise ValueError(f"{field.parameter} must be on or off, not {text[:50]!r}.")
    return field.is_switch or text
