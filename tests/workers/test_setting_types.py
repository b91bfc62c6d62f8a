"""The keywords of `install` and `embedded` are typed apart from `Settings`. These tests hold the two together."""

from typing import get_args, get_type_hints

import pytest
from pydantic import TypeAdapter

from agent_workers import Settings
from agent_workers.settings import EmbeddedSettings, InstallSettings


def test_every_setting_is_a_keyword_unless_an_argument_takes_its_place():
    assert EmbeddedSettings.__optional_keys__ == Settings.model_fields.keys() - {"agents"}
    assert InstallSettings.__optional_keys__ == Settings.model_fields.keys() - {"agents", "redis_url"}


@pytest.mark.parametrize(("name", "hint"), get_type_hints(EmbeddedSettings).items())
def test_a_keyword_takes_the_settings_default_and_none(name, hint):
    assert type(None) in get_args(hint)
    TypeAdapter(hint).validate_python(Settings.model_fields[name].default, strict=True)


@pytest.mark.parametrize("name", ["log_format", "log_level"])
def test_a_keyword_offers_the_same_choices_as_its_setting(name):
    def choices(hint):
        return {hint} if isinstance(hint, str) else set().union(*map(choices, get_args(hint)))

    offered = choices(get_type_hints(EmbeddedSettings)[name])
    assert {choice.lower() for choice in offered} == choices(Settings.model_fields[name].annotation)
