"""Every command explains itself in whole phrases, and the manual has the same text."""

import re

import pytest

from meshpass import __version__
from scripts import settings_page
from tests.support.programs import run

pytestmark = pytest.mark.loopback

PROGRAMS = ["meshpass", "meshpass-agent", "meshpass-istiod"]
COMMANDS = list(settings_page.commands())
GROUPS = sorted({command.name.rpartition(" ")[0] for command in COMMANDS})

# Text that needs its neighbour to make sense, and words that the manual does not use.
UNCLEAR = re.compile(
    r"^(its?|their|the same|such as|more of)\b|'s[.,]|\bUnset:"
    r"|\b(folders?|machines?|mend|dial|void|pass over|plain text)\b",
    re.IGNORECASE,
)


@pytest.mark.parametrize("program", PROGRAMS)
def test_each_program_takes_the_version_flag(program):
    result = run(program, "--version")

    assert (result.returncode, result.stdout) == (0, f"{program} {__version__}\n")


@pytest.mark.parametrize("name", [*GROUPS, *(command.name for command in COMMANDS)])
def test_h_shows_help_with_no_cut_summary_or_python_type(name):
    result = run(*name.split(), "-h", variables={"COLUMNS": "80"})

    assert (result.returncode, result.stderr) == (0, "")
    assert result.stdout.lower().startswith(f"usage: {name} ")
    assert not re.findall(r"[a-z],?\.\.\.$|<(?:str|int|bool|path|list\[.*)>", result.stdout, re.M)
    assert not re.findall(r"^ {6}\S.{74,}", result.stdout, re.M), "a description does not wrap"


def test_each_help_text_is_a_whole_phrase():
    texts = [(command.name, command.description) for command in COMMANDS] + [
        (f"{command.name} {row.names[0]}", row.help.partition(" (default: ")[0])
        for command in COMMANDS
        for rows in command.tables.values()
        for row in rows
    ]

    assert {name.split()[0] for name, _ in texts} == set(PROGRAMS)
    assert [(name, text) for name, text in texts if len(text.split()) < 4] == []
    assert [(name, text) for name, text in texts if UNCLEAR.search(text)] == []


def test_the_settings_page_is_current():
    assert settings_page.PAGE.read_text() == settings_page.page(), "Run 'make settings'."
