"""Writes docs/reference/settings.md from the programs' declarations. Run it as `make settings`."""

import argparse
import gc
import re
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple
from unittest import mock

import typer

from meshpass_agent.app import main as agent
from meshpass_agent.capture.options import CaptureOptions
from meshpass_agent.settings.configuration import VARIABLES as AGENT_VARIABLES
from meshpass_agent.settings.proxy_config import ProxyConfig
from meshpass_cli import main as cli
from meshpass_istiod.app import main as istiod
from meshpass_istiod.variables import VARIABLES as ISTIOD_VARIABLES

PAGE = Path(__file__).parents[1] / "docs/reference/settings.md"

_INTRODUCTION = """\
# Settings

<!-- `make settings` generates this page. Edit the help text in the source instead. -->

This page lists the flags and environment variables of `meshpass-agent`, `meshpass-istiod` and
`meshpass`, with their defaults. Every command shows the same text with `-h` or `--help`, and each
program prints its version with `--version`.

An empty variable counts as unset, except that an empty `ROOT_CA_DIR` is an error. Durations are
written as in Go, such as `90s` or `1h30m`. [Istio compatibility](istio-compatibility.md) lists the
Istio settings that Meshpass does not support.
"""
_SETTINGS = {
    "meshpass-agent proxy": {"Variable": AGENT_VARIABLES, "Field of `PROXY_CONFIG`": [ProxyConfig]},
    "meshpass-istiod discovery": {"Variable": ISTIOD_VARIABLES},
}
# Flags, variables, paths and other words that Markdown should show as they are.
_LITERAL = re.compile(r"(?<![\w-])--?[a-zA-Z][\w-]*|\S*[_/<*]\S*?(?=[.,;]?(?:\s|$))")


class Row(NamedTuple):
    names: list[str]
    default: str
    help: str


class Command(NamedTuple):
    name: str
    description: str
    tables: dict[str, list[Row]]  # by the heading of the first column


def commands() -> Iterator[Command]:
    """Every command of the three programs, apart from those that only group others."""
    for program in (agent, istiod):
        (subcommands,) = (
            action
            for action in _parser_of(program)._actions
            if isinstance(action, argparse._SubParsersAction)
        )
        for choice in subcommands._choices_actions:
            if choice.dest.endswith("iptables"):
                yield _capture_command(f"{program.PROGRAM} {choice.dest}", choice.help)
            else:
                yield _argparse_command(_parser_of(program, choice.dest))
    yield from _typer_commands(cli.PROGRAM, typer.main.get_command(cli.app))


def _parser_of(program, *words: str) -> argparse.ArgumentParser:
    """The parser that answers `--help`. The agent builds one only when its command runs."""
    with (
        mock.patch.object(sys, "argv", [program.PROGRAM, *words, "--help"]),
        mock.patch.object(argparse.ArgumentParser, "print_help", autospec=True) as print_help,
        mock.patch.object(gc, "disable"),
        suppress(SystemExit),
    ):
        program.main()
    return print_help.call_args.args[0]


def _argparse_command(parser: argparse.ArgumentParser) -> Command:
    flags = [
        Row(action.option_strings or [action.dest.upper()], "", (action.help or "") % vars(action))
        for action in parser._actions
        if action.help != argparse.SUPPRESS and action.dest != "help"
    ]
    settings = {
        heading: [
            Row([setting.name], setting.default, setting.summary)
            for group in groups
            for setting in group.declared()
        ]
        for heading, groups in _SETTINGS.get(parser.prog, {}).items()
    }
    return Command(parser.prog, parser.description or "", {"Flag": flags, **settings})


def _capture_command(name: str, summary: str) -> Command:
    if "clean" in name:
        return Command(name, f"{summary}. It accepts the same flags, but needs none.", {})
    rows = [
        Row(flag.names.split(), "" if flag.is_switch else flag.default, flag.summary)
        for flag in CaptureOptions.declared()
    ]
    return Command(name, summary, {"Flag and variables": rows})


def _typer_commands(name: str, command) -> Iterator[Command]:
    if hasattr(command, "commands"):
        for word, subcommand in command.commands.items():
            yield from _typer_commands(f"{name} {word}", subcommand)
    else:
        yield Command(name, command.help or "", {"Flag": list(map(_typer_row, command.params))})


def _typer_row(parameter) -> Row:
    is_argument = parameter.param_type_name == "argument"
    names = [parameter.metavar] if is_argument else [*parameter.opts, *parameter.secondary_opts]
    default = "true" if parameter.default is True else str(parameter.default or "")
    required = " This is required." if parameter.required else ""
    return Row(names, default, f"{parameter.help}{required}" if parameter.help else "")


def _markdown(text: str) -> str:
    return _LITERAL.sub(r"`\g<0>`", " ".join(text.split())).replace("|", r"\|")


def _sentence(text: str) -> str:
    return _markdown(text[:1].upper() + text[1:].removesuffix(".") + ".")


def _table_row(row: Row) -> str:
    """A default that the help gives in words moves to the column of defaults."""
    text, _, default = row.help.partition(" (default: ")
    default = default.removesuffix(".").removesuffix(")") or row.default
    shown = _markdown(default) if " " in default or default in ("", "off") else f"`{default}`"
    names = ", ".join(f"`{name}`" for name in row.names)
    return f"| {names} | {shown} | {_sentence(text)} |"


def page() -> str:
    lines = [_INTRODUCTION]
    for command in commands():
        if command.name.endswith(" version"):
            continue
        lines += [f"## {command.name}", "", _sentence(command.description), ""]
        for heading, rows in command.tables.items():
            lines += [f"| {heading} | Default | Description |", "|---|---|---|"]
            lines += [*map(_table_row, rows), ""]
    return "\n".join(lines)


if __name__ == "__main__":
    PAGE.write_text(page())
