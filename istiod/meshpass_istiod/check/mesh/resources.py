"""Has discovery judge each of Istio's resources by itself."""

from collections import defaultdict
from collections.abc import Iterator

from meshpass_istiod.check.objects import CheckedObject, Problem
from meshpass_istiod.config.conversion import Finding
from meshpass_istiod.config.diagnostics import Severity
from meshpass_istiod.config.fields import Model
from meshpass_istiod.config.resources import REVISION, ConfigResource, Key
from meshpass_istiod.config.validation import Manifest
from meshpass_istiod.sources.last_good import ParseResult, in_force
from meshpass_istiod.sources.parsing import parse_manifest
from meshpass_istiod.sources.revisions import parse_for_revision


class Resources:
    def __init__(self, items: list[CheckedObject], revision: str) -> None:
        """`revision` is the one that would serve a cluster's resources."""
        self.problems: list[Problem] = []
        self.valid: list[ConfigResource[Model]] = []
        self.items: dict[Key, CheckedObject] = {}
        self.faulty: list[
            CheckedObject
        ] = []  # reported once, and not again by all that refer to them
        versions: defaultdict[Key, list[tuple[CheckedObject, ParseResult]]] = defaultdict(list)
        for item in items:
            versions[item.key].append((item, _parse(item, revision)))
        for key, ((first, chosen), *others) in versions.items():
            self.items[key] = first
            for item, parsed in versions[key]:
                self.problems += _problems_of(item, parsed)
            for item, parsed in others:
                self.problems += _clash(item, chosen, parsed)
            if chosen.error or any(other.resource != chosen.resource for _, other in others):
                self.faulty += (item for item, _ in versions[key])
            elif chosen.resource:
                self.valid.append(chosen.resource)


def _parse(item: CheckedObject, revision: str) -> ParseResult:
    if not item.file:
        return parse_for_revision(revision, item.content)
    return parse_manifest(Manifest(item.content), item.key, f"{item.file}:{item.line_of()}", str)


def _problems_of(item: CheckedObject, parsed: ParseResult) -> Iterator[Problem]:
    subject = f"{parsed.origin}: {item.key}: "
    if parsed.error:
        effect = in_force([parsed], None)[2].removeprefix(f"{parsed.error}; ")
        plain = Finding((), parsed.error.removeprefix(subject))
        (fault,) = parsed.findings or (plain,)
        yield item.problem(Severity.ERROR, *fault)._replace(effect=effect)
    else:
        yield from (item.problem(Severity.WARNING, *found) for found in parsed.findings)
    for warning in parsed.warnings:
        if "is labelled for the revision" in warning:
            yield item.problem(
                Severity.WARNING,
                ("metadata", "labels", REVISION),
                warning.removeprefix(subject),
                "with no such label, every revision serves it",
            )


def _clash(item: CheckedObject, first: ParseResult, other: ParseResult) -> Iterator[Problem]:
    if first.resource and other.resource and first.resource != other.resource:
        text = in_force([first, other], None)[2].removeprefix(f"{other.origin}: {item.key}: ")
        message, _, effect = text.partition("; ")
        problem = item.problem(Severity.ERROR, (), message, "rename or remove one of them")
        yield problem._replace(effect=effect)
