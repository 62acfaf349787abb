"""Has discovery judge each of Istio's resources by itself."""

from collections import defaultdict
from collections.abc import Callable, Iterator

from meshpass_istiod.check.objects import CheckedObject
from meshpass_istiod.config.diagnostics import Code, Diagnostic
from meshpass_istiod.config.fields import Model
from meshpass_istiod.config.resources import REVISION, ConfigResource, Key
from meshpass_istiod.config.validation import Manifest
from meshpass_istiod.sources.last_good import in_force
from meshpass_istiod.sources.parsing import ParseResult, parse_for_revision, parse_manifest


class Resources:
    """Istio's resources, sorted into the valid and the faulty as istiod's sources would."""

    def __init__(
        self, items: list[CheckedObject], revision: str, is_discovered: Callable[[str], bool]
    ) -> None:
        """`revision` is the one that would serve them. `is_discovered` takes a namespace."""
        self.problems: list[Diagnostic] = []
        self.valid: list[ConfigResource[Model]] = []
        self.items: dict[Key, CheckedObject] = {}
        # These are reported once, and not again by all that refer to them.
        self.faulty: list[CheckedObject] = []
        versions: defaultdict[Key, list[tuple[CheckedObject, ParseResult]]] = defaultdict(list)
        for item in items:
            parsed = _parse(item, revision)
            if not parsed.can_be_hidden or is_discovered(item.key.namespace):
                versions[item.key].append((item, parsed))
            elif item.file:  # the webhook judges it all the same, as it is applied
                self.problems += _problems_of(parsed)
        for key, ((first, chosen), *others) in versions.items():
            self.items[key] = first
            for _, parsed in versions[key]:
                self.problems += _problems_of(parsed)
            for _, parsed in others:
                self.problems += _clash(chosen, parsed)
            if chosen.error or any(other.resource != chosen.resource for _, other in others):
                self.faulty += (item for item, _ in versions[key])
            elif chosen.resource:
                self.valid.append(chosen.resource)


def _parse(item: CheckedObject, revision: str) -> ParseResult:
    if not item.file:
        return parse_for_revision(revision, item.content)
    return parse_manifest(Manifest(item.content), item.key, item.origin_of)


def _problems_of(parsed: ParseResult) -> Iterator[Diagnostic]:
    if error := in_force([parsed], None)[2]:
        yield error
    for warning in parsed.warnings:
        if warning.code is Code.OTHER_REVISION:
            remedy = "with no such label, every revision serves it"
            yield warning._replace(path=("metadata", "labels", REVISION), suggestion=remedy)
        else:
            yield warning


def _clash(first: ParseResult, other: ParseResult) -> Iterator[Diagnostic]:
    if first.resource and other.resource and (error := in_force([first, other], None)[2]):
        yield error._replace(suggestion="rename or remove one of them")
