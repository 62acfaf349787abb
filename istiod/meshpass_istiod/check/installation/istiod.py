"""What the Deployment of Istio's istiod asks for that ours lacks."""

import argparse
from collections.abc import Iterator

from meshpass._internal.compatibility import names
from meshpass._internal.errors import MeshpassError
from meshpass._internal.program import CommandLine
from meshpass._internal.settings import Layer
from meshpass_istiod.check.inputs.inventory import Inventory
from meshpass_istiod.check.installation.issuer_mount import issuer_mount_problems
from meshpass_istiod.check.objects import CheckedObject, list_at, value_at
from meshpass_istiod.check.target import CheckTarget
from meshpass_istiod.check.upgrade.settings import EARLIER_VERSION
from meshpass_istiod.config.diagnostics import Code, Diagnostic, FieldPath, Severity
from meshpass_istiod.config.resources import REVISION
from meshpass_istiod.config.suggestions import did_you_mean
from meshpass_istiod.settings.environment import DEFAULT_REVISION, Environment
from meshpass_istiod.settings.flags import add_flags, flag_warnings
from meshpass_istiod.variables import VARIABLES

_CONTAINERS = ("spec", "template", "spec", "containers")
_SET_BY_THE_CHART = {
    *("REVISION", "POD_NAME", "POD_NAMESPACE", "KUBECONFIG"),
    *("INJECTION_WEBHOOK_CONFIG_NAME", "VALIDATION_WEBHOOK_CONFIG_NAME"),
}


class ControlPlane:
    """The settings that istiod's Deployment asks for.

    They are empty if no Deployment of the target's revision is seen.
    """

    def __init__(self, inventory: Inventory, target: CheckTarget) -> None:
        self.problems: list[Diagnostic] = []
        self.has_local_gateways = False
        self.domain = "cluster.local"
        self.is_istios = False
        self.version = ""
        self.deployment: CheckedObject | None = None
        for item in inventory.of("Deployment", "apps"):
            names = item.labels.get("app"), item.labels.get(REVISION, DEFAULT_REVISION)
            if (item.key.namespace, *names) == (target.namespace, "istiod", target.revision):
                self.is_istios |= item.labels.get("istio") == "pilot"
                self.version = item.labels.get("app.kubernetes.io/version", "")
                self.deployment = item
                self._read(item, inventory)

    def _read(self, item: CheckedObject, inventory: Inventory) -> None:
        for index, container in enumerate(list_at(item.content, *_CONTAINERS)):
            if value_at(container, "name") == "discovery":
                self.problems += self._flags(item, (*_CONTAINERS, index, "args"), container)
                self.problems += self._variables(item, (*_CONTAINERS, index), container)
                self.problems += issuer_mount_problems(
                    item,
                    (*_CONTAINERS, index),
                    container,
                    inventory,
                    is_upgrade=self.version == EARLIER_VERSION,
                )

    def _flags(
        self, item: CheckedObject, path: FieldPath, container: object
    ) -> Iterator[Diagnostic]:
        parser = CommandLine(prog="meshpass-istiod discovery", add_help=False, allow_abbrev=False)
        add_flags(parser)
        words = [str(word) for word in list_at(container, "args")]
        starts = [index for index, word in enumerate(words) if word.startswith("-")]
        for start, end in zip(starts, [*starts[1:], len(words)], strict=False):
            try:
                flags, unknown = parser.parse_known_args(words[start:end], argparse.Namespace())
                warnings = flag_warnings(flags)
            except MeshpassError as error:
                yield item.problem(Code.STARTUP_REFUSED, (*path, start), error.cause)
                continue
            name = words[start].partition("=")[0]
            if name == "--domain":
                self.domain = flags.domain
            if words[start] in unknown:
                warnings.append(f"{name} is not supported")
            yield from (
                item.problem(Code.UNSUPPORTED_FIELD, (*path, start), text) for text in warnings
            )

    def _variables(
        self, item: CheckedObject, path: FieldPath, container: object
    ) -> Iterator[Diagnostic]:
        if value_at(container, "envFrom"):
            where, message = (*path, "envFrom"), "these were not checked"
            yield item.problem(Code.NOT_CHECKED, where, message, severity=Severity.NOTE)
        for index, entry in enumerate(list_at(container, "env")):
            name, value = str(value_at(entry, "name")), str(value_at(entry, "value") or "")
            is_set = value or value_at(entry, "valueFrom")
            if is_set and name not in _SET_BY_THE_CHART and (verdict := self._verdict(name, value)):
                yield item.placed(verdict._replace(path=(*path, "env", index)))

    def _verdict(self, name: str, value: str) -> Diagnostic | None:
        groups = [group for group in VARIABLES for item in group.declared() if item.name == name]
        if not groups:
            return _undeclared(name, value)
        try:
            read = groups[0](Layer("istiod's variables", {name: value}))
        except MeshpassError as error:
            return Code.STARTUP_REFUSED.at(None, (), error.cause)
        self.has_local_gateways |= isinstance(read, Environment) and read.local_gateways
        if self.is_istios:
            message, remedy = f"{name} is not carried over", "set it in the chart's env"
            return Code.NOT_CARRIED_OVER.at(None, (), message, remedy)._replace(
                severity=Severity.NOTE
            )
        return None


def _undeclared(name: str, value: str) -> Diagnostic | None:
    """An empty `value` comes from another object, and may be anything."""
    known = names("istiod", "variables")
    if not (entry := known.find(name)):
        message = f"{name} is not a known variable, and has no effect"
        return Code.UNSUPPORTED_FIELD.at(None, (), message, did_you_mean(name, known))
    if not entry.is_unmet_by(value or "unknown"):
        return None
    if entry.is_blocking:
        return Code.UNSUPPORTED_FEATURE.at(None, (), entry.explained(name))
    try:
        return Code.UNSUPPORTED_FIELD.at(None, (), entry.warning(name))
    except MeshpassError as error:
        return Code.STARTUP_REFUSED.at(None, (), error.cause)
