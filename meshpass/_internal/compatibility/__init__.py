"""The table that gives each of Istio's names its status here.

The table is the text files in this folder, so that each program reads only its own part. A file has
sections, as `[variables]`, and a section has rows:

    STATUS  [OWNER:] NAME NAME=VALUE|VALUE PREFIX* ...  [-- what happens instead]

An indented line continues its row. STATUS is `honoured`, `harmless` (ignoring it changes no
traffic, so it is not reported) or `unsupported` (it is reported, and has no effect). Two more words
mark an unsupported name as serious: `refused` restricts, so that what sets it fails closed, and
`blocking` makes `meshpass check` fail, as a mesh that needs it cannot move.

OWNER is the model or the kind that has the names. A name is not reported while it is empty, or has
one of its listed values. With no `=`, those are the values that switch a thing off.

After a change, `make settings` updates the manual.
"""

import re
from collections.abc import Iterator, Mapping
from enum import Enum
from functools import cache
from pathlib import Path
from typing import NamedTuple

from meshpass._internal.errors import MeshpassError

_OFF = ("false", "{}", "[]")
_SYNONYMS = {"t": "true", "1": "true", "f": "false", "0": "false"}


class Status(Enum):
    HONOURED = "honoured"
    HARMLESS = "harmless"
    UNSUPPORTED = "unsupported"


class Entry(NamedTuple):
    """One name's status."""

    name: str
    status: Status
    note: str = ""
    idle_values: tuple[str, ...] = _OFF  # they ask for nothing that is not done anyway
    is_refused: bool = False
    is_blocking: bool = False

    def is_unmet_by(self, value: object) -> bool:
        """Says whether this value asks for something that is not done."""
        if self.status is not Status.UNSUPPORTED or value is None:
            return False
        return _plain(value) not in ("", *map(_plain, self.idle_values))

    def explained(self, text: str) -> str:
        return f"{text}: {self.note}" if self.note else text

    def warning(self, name: str) -> str:
        """Returns what to tell a user who has set it. Raises MeshpassError if it restricts."""
        if self.is_refused:
            cause = self.explained(f"{name} is set, and is not supported")
            raise MeshpassError(cause, "Unset it if that is acceptable.")
        return self.explained(f"{name} is not supported, and has no effect")


class Names(dict[str, Entry]):
    """The entries of one section and owner, in the table's order."""

    def find(self, name: str) -> Entry | None:
        families = (x for key, x in self.items() if key[-1] == "*" and name.startswith(key[:-1]))
        return self.get(name) or next(families, None)

    def having(self, status: Status) -> list[str]:
        return [name for name, entry in self.items() if entry.status is status]

    def warnings(self, given: Mapping[str, object]) -> Iterator[str]:
        """Reports the unsupported names that are set. Raises MeshpassError if one restricts."""
        for name, value in given.items():
            if (entry := self.find(name)) and entry.is_unmet_by(value):
                yield entry.warning(name)

    def unknown_variables(self, given: Mapping[str, str]) -> Iterator[str]:
        """An environment has other programs' names too, so only Istio's prefixes count."""
        for name in sorted(given):
            if name.startswith(("ISTIO_", "PILOT_", "CITADEL_")) and not self.find(name):
                yield f"{name} is not a known variable, and has no effect"


def names(part: str, section: str, owner: str = "") -> Names:
    """Returns entries of the file `part`. An owner that has no row has no names."""
    return sections(part)[section].get(owner, Names())


@cache
def sections(part: str) -> dict[str, dict[str, Names]]:
    """Returns the entries of one file, by section and owner."""
    return parse(Path(__file__).with_name(f"{part}.txt").read_text(encoding="utf-8"))


def parse(text: str) -> dict[str, dict[str, Names]]:
    found: dict[str, dict[str, Names]] = {}
    owners: dict[str, Names] = {}
    for line in re.sub(r"\n +", " ", text).splitlines():
        if line.startswith("["):
            owners = found.setdefault(line.strip("[]"), {})
        elif line and not line.startswith("#"):
            row, _, note = line.partition(" -- ")
            word, *items = row.split()
            owner = items.pop(0).removesuffix(":") if items[0].endswith(":") else ""
            marks = word == "refused", word == "blocking"
            status = Status.UNSUPPORTED if any(marks) else Status(word)
            entries = owners.setdefault(owner, Names())
            for name, has_values, values in (item.partition("=") for item in items):
                if name in entries:
                    raise ValueError(f"{name} has two rows in the table of statuses")
                idle = tuple(filter(None, values.split("|"))) if has_values else _OFF
                entries[name] = Entry(name, status, note.strip(), idle, *marks)
    return found


def _plain(value: object) -> str:
    text = re.sub(r"[\s'\"]", "", str(value)).lower()
    return _SYNONYMS.get(text, text)
