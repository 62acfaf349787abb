"""Keeps each resource's last good version in force while its newest is invalid."""

from collections import defaultdict
from collections.abc import Iterable

from meshpass_istiod.config.diagnostics import Code, Diagnostic
from meshpass_istiod.config.fields import Model
from meshpass_istiod.config.resources import Config, ConfigResource, Key
from meshpass_istiod.sources.parsing import ParseResult


class LastGood:
    """Remembers the last good version of each resource in a directory of files."""

    def __init__(self) -> None:
        self._good: dict[Key, ConfigResource[Model]] = {}
        self._policies: dict[Key, list[ParseResult]] = {}

    def settle(
        self, parse_results: Iterable[ParseResult], *, complete: bool
    ) -> tuple[Config, list[Diagnostic]]:
        """Takes all that can be read now. Returns the configuration in force, and what is wrong."""
        by_key: defaultdict[Key, list[ParseResult]] = defaultdict(list)
        for parsed in parse_results:
            by_key[parsed.key].append(parsed)
        good, placeholders, problems = {}, [], []
        if not complete:
            # A policy that is gone may have moved into the part that cannot be read.
            for key in sorted(self._policies.keys() - by_key.keys()):
                by_key[key] = self._policies[key]
                message = "is gone, but stays in force until every file can be read"
                problems.append(Code.REMOVAL_DEFERRED.at(key, (), message, is_predicate=True))
        self._policies = {
            key: versions for key, versions in by_key.items() if versions[0].deny_placeholder
        }
        for key, versions in by_key.items():
            resource, in_its_place, problem = in_force(versions, self._good.get(key))
            if resource:
                good[key] = resource
            placeholders += in_its_place
            problems += filter(None, (problem, *versions[0].warnings))
        self._good = good
        return Config([*good.values(), *placeholders]), problems


def in_force(
    versions: list[ParseResult], last_good: ConfigResource[Model] | None
) -> tuple[ConfigResource[Model] | None, list[ConfigResource[Model]], Diagnostic | None]:
    """Returns a resource's good version, or else the placeholders for it, and what is wrong."""
    if not (error := _error_in(versions)):
        return versions[0].resource, [], None
    if last_good:
        return last_good, [], error._replace(effect="its last good version stays in force")
    effect = next((item for item in versions if item.deny_placeholder), versions[0]).effect
    placeholders = [item.deny_placeholder for item in versions if item.deny_placeholder]
    return None, placeholders, error._replace(effect=effect)


def _error_in(versions: list[ParseResult]) -> Diagnostic | None:
    first = versions[0]
    for other in versions[1:]:
        if other.resource != first.resource:
            message = f"differs from the one at {first.origin}"
            return Code.CONFLICTING_COPIES.at(other.key, (), message)._replace(origin=other.origin)
    return next((version.error for version in versions if version.error), None)
