"""docs/cli.md says what the code does."""

import re
from pathlib import Path

import typer

from agent_workers import Settings
from agent_workers.cli import create_app

PAGE = (Path(__file__).parents[2] / "docs/cli.md").read_text()


def rows(first_cell):
    """Its second cell, by its first."""
    return {name: cell.strip() for name, cell in re.findall(rf"^\| `({first_cell})` \|([^|]*)\|", PAGE, re.MULTILINE)}


def shown(argument):
    return argument.metavar if argument.required else f"[{argument.metavar}]"


def commands(group, *words):
    for name, command in group.commands.items():
        if hasattr(command, "commands"):
            yield from commands(command, *words, name)
        else:
            arguments = [shown(each) for each in command.params if each.param_type_name == "argument"]
            options = [f"`{each.opts[0]}`" for each in command.params if each.param_type_name == "option"]
            yield " ".join([*words, name, *arguments]), " ".join(options)


def test_it_lists_every_command_with_its_options():
    assert rows("[a-z][^`]*") == dict(commands(typer.main.get_command(create_app())))


def test_it_lists_every_setting_and_limit_with_its_default():
    def shown(default):
        if isinstance(default, bool | str):
            return str(default).lower()
        return f"{default:,}" if default else ""

    assert rows("[A-Z_]+") == {name.upper(): shown(field.default) for name, field in Settings.model_fields.items()}


def test_a_bare_command_gives_its_help(cli):
    assert "Commands:" in cli().out
    assert "approve" in cli("runs").out


def test_it_names_its_release(cli):
    assert re.fullmatch(r"agent-workers \d+\.\d+\S*\n", cli("--version").out)
