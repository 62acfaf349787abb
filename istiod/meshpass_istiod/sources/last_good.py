"""Keeps each resource's last good version in force while its newest is invalid."""

from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from meshpass_istiod.config.conversion import Finding
from meshpass_istiod.config.destination_rule.spec import DestinationRule
from meshpass_istiod.config.extensions import ExtensionPlaceholder
from meshpass_istiod.config.fields import Model
from meshpass_istiod.config.gateway.spec import Gateway
from meshpass_istiod.config.resources import Config, ConfigResource, Key
from meshpass_istiod.config.services import ServiceEntry
from meshpass_istiod.config.sidecar import SidecarPlaceholder
from meshpass_istiod.config.virtual_service.spec import VirtualService


class ParseResult(NamedTuple):
    """The newest version of a resource, valid or not."""

    key: Key
    origin: str
    resource: ConfigResource[Model] | None
    deny_placeholder: ConfigResource[Model] | None  # for one that restricts traffic
    error: str = ""
    warnings: tuple[str, ...] = ()
    findings: tuple[Finding, ...] = ()  # what the error, or else the warnings, were made of


class LastGood:
    def __init__(self) -> None:
        self._good: dict[Key, ConfigResource[Model]] = {}
        self._policies: dict[Key, list[ParseResult]] = {}

    def settle(
        self, parse_results: Iterable[ParseResult], *, complete: bool
    ) -> tuple[Config, list[str]]:
        """Given all that can be read now: the configuration in force, and what is wrong."""
        by_key: defaultdict[Key, list[ParseResult]] = defaultdict(list)
        for parsed in parse_results:
            by_key[parsed.key].append(parsed)
        good, placeholders, problems = {}, [], []
        if not complete:
            # A policy that is gone may have moved into the part that cannot be read.
            for key in sorted(self._policies.keys() - by_key.keys()):
                by_key[key] = self._policies[key]
                problems.append(f"{key} is gone, but stays in force until every file can be read")
        self._policies = {
            key: versions for key, versions in by_key.items() if versions[0].deny_placeholder
        }
        for key, versions in by_key.items():
            resource, stand_ins, problem = in_force(versions, self._good.get(key))
            if resource:
                good[key] = resource
            placeholders += stand_ins
            problems += filter(None, (problem, *versions[0].warnings))
        self._good = good
        return Config([*good.values(), *placeholders]), problems


def in_force(
    versions: list[ParseResult], last_good: ConfigResource[Model] | None
) -> tuple[ConfigResource[Model] | None, list[ConfigResource[Model]], str]:
    """Of one resource: its good version, or else the denials in its place; and what is wrong."""
    if not (error := _error_in(versions)):
        return versions[0].resource, [], ""
    if last_good:
        return last_good, [], f"{error}; its last good version stays in force"
    if placeholders := [
        version.deny_placeholder for version in versions if version.deny_placeholder
    ]:
        return None, placeholders, f"{error}; {_effect_of(placeholders[0].spec)}"
    return None, [], f"{error}; it is not served"


def _effect_of(placeholder: Model) -> str:
    match placeholder:
        case DestinationRule():
            return "it asks for TLS, so its host gets no plain text"
        case VirtualService():
            return "it refuses some requests, so all that its routes match are refused"
        case ServiceEntry():
            return "its ports whose callers may count on TLS have no endpoints"
        case Gateway():
            return "it is not served, and its hosts that need a client certificate are closed"
        case SidecarPlaceholder(denies_inbound=has_ingress, has_clear_selector=is_clear):
            whose = "that it selects" if is_clear else "of its namespace"
            return f"traffic {'to and ' * has_ingress}from the workloads {whose} is denied"
        case ExtensionPlaceholder():
            return (
                "it may refuse callers, so the inbound or gateway ports that it matches are denied"
            )
    return "traffic to the workloads that it selects is denied"


def _error_in(versions: list[ParseResult]) -> str:
    first = versions[0]
    for other in versions[1:]:
        if other.resource != first.resource:
            return f"{other.origin}: {other.key}: differs from the one at {first.origin}"
    return next((version.error for version in versions if version.error), "")
