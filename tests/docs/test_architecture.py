"""The architecture page is a map of the source, so it must name what is there."""

import re
import tomllib
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
PAGE = (ROOT / "docs/architecture.md").read_text()
PACKAGES = {"agent_core": ROOT / "agent_core", "agent_workers": ROOT / "workers/agent_workers"}


def exists(*paths):
    return any((base / path).exists() for base in (ROOT, *PACKAGES.values()) for path in paths)


def test_every_file_that_it_names_exists():
    missing = []
    for line in PAGE.splitlines():
        folder = re.match(r"\| `(\w+/)`", line)
        for name in re.findall(r"`([\w/]+(?:\.py|/))`", line):
            missing += [] if exists(name, folder[1] + name if folder else name) else [name]
    assert missing == []


@pytest.mark.parametrize("package", PACKAGES)
def test_its_layers_are_in_the_order_that_the_import_rules_hold(package):
    contracts = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["importlinter"]["contracts"]
    [layers] = [each["layers"] for each in contracts if each.get("containers") == [package]]
    held = [name for layer in layers for name in layer.split(" | ") if not name.startswith("__")]
    [picture] = re.findall(rf"{package}/\n((?:  .*\n)+)", PAGE)
    assert [name for name in re.findall(r"(\w+)(?:/|\.py)", picture) if name != "__init__"] == held
