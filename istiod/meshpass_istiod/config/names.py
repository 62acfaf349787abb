"""Reports the annotations, labels and node metadata that the table calls unsupported, or lacks."""

import re
from collections.abc import Iterator, Mapping
from functools import cache
from typing import Any

from meshpass._internal.compatibility import Entry, Names, names
from meshpass_istiod.config.diagnostics import NO_EFFECT, Code, Diagnostic, FieldPath
from meshpass_istiod.config.suggestions import nearest

_VARIABLE = re.compile("[A-Z0-9_]+")
_UNKNOWN = "unknown, and has no effect"
# A writer chooses these names, so neither their number nor their length may fill a log.
_MOST_REPORTED = 16
_LONGEST_SHOWN = 100


def is_istios(name: str) -> bool:
    """Says whether an annotation or a label is one of Istio's."""
    return f".{name.partition('/')[0]}".endswith(".istio.io")


@cache
def annotations_of(kind: str) -> Names:
    known = Names(names("kubernetes", "annotations") | names("kubernetes", "annotations", kind))
    if kind == "Pod":
        known |= names("agent", "annotations")
    elif kind in ("WorkloadEntry", "WorkloadGroup"):  # a VM has its group's, as if it were a pod
        known |= annotations_of("Pod")
    return known


def annotation_warnings(kind: str, given: Mapping[str, Any]) -> Iterator[Diagnostic]:
    for name, _, text, remedy in _unmet(annotations_of(kind), given):
        yield Code.UNSUPPORTED_FIELD.at(None, ("metadata", "annotations", name), text, remedy)


def label_problems(given: Mapping[str, Any]) -> Iterator[Diagnostic]:
    for name, entry, text, remedy in _unmet(names("kubernetes", "labels"), given):
        path: FieldPath = ("metadata", "labels", name)
        if entry and entry.is_blocking:
            yield Code.UNSUPPORTED_FEATURE.at(None, path, entry.note)
        else:
            yield Code.UNSUPPORTED_FIELD.at(None, path, text, remedy)


def metadata_warnings(kind: str, metadata: Mapping[str, Any]) -> Iterator[Diagnostic]:
    """Leaves out the labels that keep a mesh from moving, which `meshpass check` reports."""
    if isinstance(annotations := metadata.get("annotations"), dict):
        yield from annotation_warnings(kind, annotations)
    if isinstance(labels := metadata.get("labels"), dict):
        yield from (x for x in label_problems(labels) if x.code is Code.UNSUPPORTED_FIELD)


def node_warnings(metadata: Mapping[str, Any]) -> Iterator[Diagnostic]:
    """Agents copy labels and annotations in too, so only names like a variable's count."""
    known, labels = names("istiod", "metadata"), metadata.get("LABELS")
    given = {
        name: value
        for name, value in metadata.items()
        if _VARIABLE.fullmatch(name)
        and (name in known or not (isinstance(labels, dict) and name in labels))
    }
    for name, _, text, remedy in _unmet(known, given, has_others=False):
        yield Code.UNSUPPORTED_FIELD.at(None, (), f"ISTIO_META_{name} is {text}", remedy)


def _unmet(
    known: Names, given: Mapping[str, Any], *, has_others: bool = True
) -> Iterator[tuple[str, Entry | None, str, str]]:
    """Yields each name to report, its entry, what is wrong, and a remedy.

    With `has_others`, a name that the table lacks counts only if it is in Istio's domain.
    """
    unknown = 0
    for name in sorted(x for x in given if isinstance(x, str)):
        if entry := known.find(name):
            if entry.is_unmet_by(given[name]):
                yield name, entry, entry.explained(NO_EFFECT), ""
        elif unknown < _MOST_REPORTED and (not has_others or is_istios(name)):
            unknown += 1
            yield name[:_LONGEST_SHOWN], None, _UNKNOWN, _meant(name, known)


def _meant(name: str, known: Names) -> str:
    """Compares what follows the domain, which so many names share that all would seem alike."""
    by_end = {item.rpartition("/")[2]: item for item in known if "*" not in item}
    meant = by_end.get(nearest(name.rpartition("/")[2], by_end))
    return f"did you mean {meant}?" if meant else ""
