"""Writes the end of docs/reference/istio-compatibility.md. Run it as `make settings`."""

import typing
from collections.abc import Iterable, Iterator
from pathlib import Path

import msgspec

from meshpass._internal.compatibility import Entry, Status, names, sections
from meshpass_istiod.config.kinds import KINDS
from meshpass_istiod.config.mesh.settings import MeshConfig

PAGE = Path(__file__).parents[1] / "docs/reference/istio-compatibility.md"
MARK = "<!-- `make settings` generates the rest from meshpass/_internal/compatibility/. -->"


def models() -> dict[type[msgspec.Struct], str]:
    """Returns every model in the kinds and MeshConfig, with the first path that leads to it."""
    found = {kind.model: kind.name for kind in KINDS if kind.model} | {MeshConfig: "MeshConfig"}

    def visit(model: type[msgspec.Struct]) -> None:
        for field in msgspec.structs.fields(model):
            for inner in _models_in(field.type):
                if inner not in found:
                    found[inner] = f"{found[model]}.{field.encode_name}"
                    visit(inner)

    for root in list(found):
        visit(root)
    return found


def _models_in(kind: object) -> Iterator[type[msgspec.Struct]]:
    if isinstance(kind, type) and issubclass(kind, msgspec.Struct):
        yield kind
    for argument in typing.get_args(kind):
        yield from _models_in(argument)


def _fields() -> Iterator[tuple[str, Entry]]:
    paths = {model.__name__: path for model, path in models().items()}
    for owner, entries in sections("resources")["fields"].items():
        kind, _, inner = paths[owner].partition(".")
        for name, entry in entries.items():
            yield kind, entry._replace(name=f"{inner}.{name}".lstrip("."))


def _of(where: str, part: str, section: str) -> Iterator[tuple[str, Entry]]:
    for owner, entries in sections(part)[section].items():
        yield from ((owner or where, entry) for entry in entries.values())


def _table(title: str, heading: str, *parts: Iterable[tuple[str, Entry]]) -> list[str]:
    rows: dict[tuple[str, str], dict[str, None]] = {}  # two sources can list one name
    for where, entry in (pair for part in parts for pair in part):
        if entry.status is Status.UNSUPPORTED:
            note = entry.note and f"{entry.note}."
            note = note if note.startswith("istiod") else note[:1].upper() + note[1:]
            note = f"{'**Refused.** ' * entry.is_refused}{note}".strip()
            rows.setdefault((where, note), {})[f"`{entry.name}`"] = None
    lines = [f"| {where} | {', '.join(items)} | {note} |" for (where, note), items in rows.items()]
    return [f"### {title}", "", f"| {heading} | Names | Notes |", "|---|---|---|", *lines, ""]


def page() -> str:
    metadata = [
        ("Proxy", entry._replace(name=f"ISTIO_META_{name}"))
        for name, entry in names("istiod", "metadata").items()
    ]
    lines = [
        *_table(
            "Fields",
            "Kind",
            _fields(),
            _of("ProxyConfig", "agent", "ProxyConfig"),
            _of("Service", "kubernetes", "Service"),
        ),
        *_table(
            "Annotations and labels",
            "On",
            _of("Pod", "agent", "annotations"),
            _of("Any kind", "kubernetes", "annotations"),
            _of("Label", "kubernetes", "labels"),
        ),
        *_table(
            "Variables and flags",
            "Of",
            *(_of("Agent", "agent", section) for section in ("variables", "flags")),
            metadata,
            *(_of("istiod", "istiod", section) for section in ("variables", "flags")),
        ),
    ]
    return "\n".join([PAGE.read_text().partition(MARK)[0] + MARK, "", *lines])


if __name__ == "__main__":
    PAGE.write_text(page())
