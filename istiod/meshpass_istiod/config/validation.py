"""Turns one Kubernetes-style object into a resource, or into the reasons why it is not one."""

import re
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any

import msgspec

from meshpass._internal.spiffe_id import parse_segment
from meshpass_istiod.config import budget, extensions, kinds, names, suggestions
from meshpass_istiod.config.authorization_policy.spec import AuthorizationPolicy
from meshpass_istiod.config.claims import CLAIMANTS
from meshpass_istiod.config.common.policies import AccessPolicy
from meshpass_istiod.config.conversion import InvalidError, convert, refuse_bare_keys, without_nulls
from meshpass_istiod.config.diagnostics import NO_EFFECT, Code, Diagnostic, FieldPath
from meshpass_istiod.config.envoy_filter.spec import REFERENCED_SERVICES, EnvoyFilter, in_camel_case
from meshpass_istiod.config.fields import Labels, Model, fault_in_selector
from meshpass_istiod.config.gateway_api.gateway import KubernetesGateway
from meshpass_istiod.config.gateway_api.infrastructure import infrastructure_warnings
from meshpass_istiod.config.ingress import CLASS_ANNOTATION, KubernetesIngress
from meshpass_istiod.config.peer_authentication import PeerAuthentication
from meshpass_istiod.config.resources import DRY_RUN, TRAFFIC_DISTRIBUTION, ConfigResource, Key
from meshpass_istiod.config.service_entry import ServiceEntry
from meshpass_istiod.config.sidecar import Sidecar
from meshpass_istiod.config.virtual_service.spec import VirtualService
from meshpass_istiod.config.workload_entry import WorkloadEntry

HEALTH_CHECKED = "proxy.istio.io/health-checks-enabled"  # an annotation

_SUPPORTED = [kind.name for kind in kinds.KINDS if kind.model]
_POLICIES = {kind.name.lower() for kind in kinds.KINDS if kind.fail_closed is kinds.DENY_SELECTED}
_BOOLEANS = dict.fromkeys(("true", "True", "TRUE", "t", "T", "1"), True) | dict.fromkeys(
    ("false", "False", "FALSE", "f", "F", "0"), False
)
_OBJECT_FIELDS = {"apiVersion", "kind", "metadata", "spec", "status"}
_METADATA_FIELDS = {
    *("name", "namespace", "labels", "annotations", "creationTimestamp", "generateName", "uid"),
    *("resourceVersion", "generation", "selfLink", "finalizers", "managedFields"),
    *("ownerReferences", "deletionTimestamp", "deletionGracePeriodSeconds"),
}


class _ResourceMetadata(msgspec.Struct, rename="camel"):
    name: str
    labels: Labels = {}
    creation_timestamp: datetime | None = None
    generation: int = 1  # the API server counts the spec's versions

    @property
    def created(self) -> float:
        if not (time := self.creation_timestamp):
            return 0
        # With no zone it is in UTC, as YAML says, and so the same on every replica.
        return (time if time.tzinfo else time.replace(tzinfo=UTC)).timestamp()


class _Condition(msgspec.Struct):
    type: str = ""
    status: str = ""


class _Status(msgspec.Struct):
    conditions: tuple[_Condition, ...] = ()


class _HostAddress(msgspec.Struct):
    host: str = ""
    value: str = ""


class _EntryStatus(msgspec.Struct):
    addresses: tuple[_HostAddress, ...] = ()


def is_health_checked(annotations: Labels) -> bool:
    return annotations.get(HEALTH_CHECKED, "").lower() == "true"


def warnings_about(spec: Model) -> Iterator[Diagnostic]:
    """Finds what in a valid resource has no effect."""
    for field in spec.ignored_fields():
        yield Code.UNSUPPORTED_FIELD.at(None, ("spec", *field), NO_EFFECT)
    if isinstance(spec, AuthorizationPolicy):
        yield from (finding for finding, _ in spec.dead_values())
    if isinstance(spec, VirtualService):
        yield from spec.unsendable_headers()
    if isinstance(spec, EnvoyFilter):
        yield from spec.removals_of_policies()
    if isinstance(spec, KubernetesGateway):
        yield from infrastructure_warnings(spec.infrastructure)
    # It stays valid: with no endpoints its callers fail, and with no entry they could pass on.
    selector = spec.workload_selector if isinstance(spec, ServiceEntry) else None
    if selector and (fault := fault_in_selector(selector.labels)):
        yield Code.NEVER_MATCHES.at(None, ("spec", "workloadSelector", "labels"), fault)


class Manifest:
    """One object, not yet trusted. Raises InvalidError if it is not even clear what it is."""

    def __init__(self, content: Any) -> None:
        if not isinstance(content, dict):
            raise InvalidError((), "expected a resource, with apiVersion, kind and metadata")
        self._budget = budget.Budget()
        self._is_oversized = budget.count_values(content) > budget.MOST_VALUES
        self._oversized_spec = content.get("spec") if self._is_oversized else None
        if self._is_oversized:
            content = budget.outline_of(content)
        self._content, self._spec_as_given = without_nulls(content), content.get("spec")
        self._api_version = str(content.get("apiVersion") or "")
        self.kind = str(content.get("kind") or "")
        self._group = group = self._api_version.rpartition("/")[0]
        is_listed = kinds.find_kind(group, self.kind) is not None
        self.is_gateway_api = group == kinds.GATEWAY_API_GROUP and not is_listed
        declared = kinds.declared_kind(group, self.kind)
        self._supported = declared if declared and declared.model else None
        meant = kinds.intended_kind(group, self.kind, self._spec_as_given)
        # A supported kind is never taken for another.
        self._meant = None if self._supported and meant is not self._supported else meant
        self._is_extension = self._meant is not None and (
            self._meant.model is None or self._meant is kinds.ENVOY_FILTER
        )
        self.is_policy = (
            kinds.SECURITY_GROUP in self._api_version
            or self.kind.lower() in _POLICIES
            or (self._meant is not None and self._meant.fail_closed is kinds.DENY_SELECTED)
        )
        self.may_restrict = self.is_policy or bool(self._meant)
        self.is_istio = bool(
            self.may_restrict or self._supported or "istio.io" in self._api_version
        )
        if not (self.is_istio or self.kind) and content.keys() & {"metadata", "spec"}:
            raise InvalidError(("kind",), "this is missing")

    def key(self, default_namespace: str = "default") -> Key:
        """Raises InvalidError where the name or the namespace is in doubt."""
        metadata = self._content.get("metadata")
        if not isinstance(metadata, dict):
            raise InvalidError(("metadata",), "expected a mapping, with a name")
        if metadata.get("namespace") == "":  # which Kubernetes takes for none
            metadata = {name: value for name, value in metadata.items() if name != "namespace"}
        if "namespace" not in metadata:
            # One of these may be the namespace, mistyped or misplaced.
            _refuse_unknown(metadata, _METADATA_FIELDS, ("metadata",))
            if "namespace" in self._content:
                raise InvalidError(("namespace",), "unknown field", "it belongs under metadata")
        parts = []
        for field, default in (("namespace", default_namespace), ("name", "")):
            if not isinstance(name := metadata.get(field, default), str):
                # YAML reads `no` as false and `010` as 8.
                raise InvalidError(("metadata", field), "expected text; put it in quotes")
            try:
                parts.append(parse_segment(name))
            except ValueError as error:
                raise InvalidError(("metadata", field), str(error)) from None
        return kinds.key_of(self._group, self.kind, *parts)

    @property
    def is_waived(self) -> bool:
        """Whether it is an EnvoyFilter or a WasmPlugin whose owner accepts that it is ignored."""
        with suppress(InvalidError):
            if self._is_extension and isinstance(self._content.get("metadata"), dict):
                given = self._annotations().get(extensions.IGNORE_UNSUPPORTED, "false")
                return _BOOLEANS.get(given, False)
        return False

    def metadata_warnings(self) -> list[Diagnostic]:
        """Finds the annotations and labels of a valid resource that have no effect."""
        with self._budget.in_force():
            return list(names.metadata_warnings(self.kind, self._content["metadata"]))

    def resource(self, key: Key) -> ConfigResource[Model]:
        if self._is_oversized:
            message = f"this has more than the limit of {budget.MOST_VALUES} values"
            raise InvalidError(("spec",), message, "split the resource")
        with self._budget.in_force():
            return self._resource(key)

    def _resource(self, key: Key) -> ConfigResource[Model]:
        if not (self._supported and (model := self._supported.model)):
            remedy = suggestions.did_you_mean(self.kind, _SUPPORTED)
            if self._is_extension:
                remedy = f'to go without it, annotate it {extensions.IGNORE_UNSUPPORTED}: "true"'
            raise InvalidError(("kind",), f"{self.kind!r} is not a supported kind", remedy)
        if self._api_version not in (versions := self._supported.api_versions):
            raise InvalidError(("apiVersion",), f"expected {' or '.join(versions)}")
        _refuse_unknown(self._content, _OBJECT_FIELDS, ())
        _refuse_unknown(self._content["metadata"], _METADATA_FIELDS, ("metadata",))
        metadata = convert(self._content["metadata"], _ResourceMetadata, "metadata")
        if issubclass(model, AccessPolicy | PeerAuthentication) and self._spec_as_given:
            _refuse_blanks(self._spec_as_given, ("spec",))
        elif model is Sidecar:
            _refuse_blanks(self._sidecar_limits(), ("spec",))
        given = self._content.get("spec", {})
        spec = convert(in_camel_case(given) if model is EnvoyFilter else given, model, "spec")
        refuse_bare_keys(self._spec_as_given, spec, "spec")
        is_edited = metadata.generation > 1 and issubclass(model, CLAIMANTS)
        resource = ConfigResource(key, spec, metadata.labels, metadata.created, is_edited=is_edited)
        if model is AuthorizationPolicy and self._is_dry_run():
            return msgspec.structs.replace(resource, annotations={DRY_RUN: "true"})
        for finding, admits_more in (
            spec.dead_values() if isinstance(spec, AuthorizationPolicy) else ()
        ):
            if admits_more:
                raise InvalidError(finding.path, finding.message)
        return self._with_extras(resource, model)

    def _with_extras(
        self, resource: ConfigResource[Model], model: type[Model]
    ) -> ConfigResource[Model]:
        """Adds the annotations and the status that matter to its kind."""
        if read := {KubernetesIngress: CLASS_ANNOTATION, EnvoyFilter: REFERENCED_SERVICES}.get(
            model
        ):
            kept = {name: x for name, x in self._annotations().items() if name == read}
            return msgspec.structs.replace(resource, annotations=kept)
        if model is ServiceEntry:
            return self._as_service_entry(resource)
        return self._with_health(resource) if model is WorkloadEntry else resource

    def _sidecar_limits(self) -> dict[str, Any]:
        """The limiting fields as they were given. Unset, each would open more than was meant."""
        spec = self._spec_as_given if isinstance(self._spec_as_given, dict) else {}
        blank = (name for name in ("outboundTrafficPolicy", "egress") if spec.get(name, 0) is None)
        return dict.fromkeys(blank) | {x: spec[x] for x in spec.keys() & {"workloadSelector"}}

    def _annotations(self) -> Labels:
        given = self._content["metadata"].get("annotations", {})
        return {
            name: str(value)  # a file may have a bare true, or a time
            for name, value in convert(given, dict[str, Any], "metadata", "annotations").items()
        }

    def _is_dry_run(self) -> bool:
        """An ALLOW that is enforced by mistake admits callers, so a doubt is an error."""
        annotations, path = self._annotations(), ("metadata", "annotations")
        for name in annotations.keys() - {DRY_RUN}:
            if re.sub("[_-]", "", name.lower()) == "istio.io/dryrun":
                raise InvalidError((*path, name), f"this is misspelled; write {DRY_RUN}")
        if (value := annotations.get(DRY_RUN, "false")) not in _BOOLEANS:
            raise InvalidError((*path, DRY_RUN), 'expected "true" or "false"')
        return _BOOLEANS[value]

    def _as_service_entry(self, entry: ConfigResource[Model]) -> ConfigResource[Model]:
        status = convert(self._content.get("status", {}), _EntryStatus, "status")
        addresses = tuple((item.host, item.value) for item in status.addresses)
        kept = {name: x for name, x in self._annotations().items() if name == TRAFFIC_DISTRIBUTION}
        return msgspec.structs.replace(entry, annotations=kept, status_addresses=addresses)

    def _with_health(self, entry: ConfigResource[Model]) -> ConfigResource[Model]:
        annotations = self._annotations()
        status = convert(self._content.get("status", {}), _Status, "status")
        is_checked = is_health_checked(annotations)
        is_healthy = not is_checked or _Condition("Healthy", "True") in status.conditions
        return msgspec.structs.replace(entry, annotations=annotations, is_healthy=is_healthy)

    def deny_placeholder(self, key: Key) -> ConfigResource[Model] | None:
        """What takes this object's place if it is invalid and has no good version."""
        if not (spec := self.placeholder()):
            return None
        created = 0.0
        if (rule := self._fail_closed()) and rule.keeps_age:
            with suppress(InvalidError):
                created = convert(self._content.get("metadata"), _ResourceMetadata).created
        return ConfigResource(key, spec, created=created)

    def effect_of(self, placeholder: ConfigResource[Model] | None) -> str:
        """Says what becomes of this object's traffic if it is invalid and has no good version."""
        if not (placeholder and (rule := self._fail_closed())):
            return "it is not served"
        return rule.effect if isinstance(rule.effect, str) else rule.effect(placeholder.spec)

    def _fail_closed(self) -> kinds.FailClosed | None:
        if self.is_policy:
            return kinds.DENY_SELECTED
        if self._supported and self._supported.telltale_fields is None:
            return self._supported.fail_closed
        return self._meant.fail_closed if self._meant and not self.is_waived else None

    def placeholder(self) -> Model | None:
        """The spec of `deny_placeholder`. It is None if the object restricts nothing."""
        with self._budget.in_force():
            return self._placeholder()

    def _placeholder(self) -> Model | None:
        spec = self._content.get("spec")
        if not (rule := self._fail_closed()):
            return None
        if self.is_policy:
            return rule.placeholder(spec)
        if spec is None or isinstance(spec, dict):
            # The spec's fields may be indented too little, or its own name mistyped.
            strays = {name: x for name, x in self._content.items() if name not in _OBJECT_FIELDS}
            inner = (strays.pop(x) for x in list(strays) if suggestions.nearest(x, ["spec"]))
            spec = next(inner, {}) if spec is None else spec
            spec = strays | spec if isinstance(spec, dict) else spec
        if rule.read_oversized and isinstance(self._oversized_spec, dict):
            # A spec with very many fields is unread as a whole.
            outline = spec if isinstance(spec, dict) else {"*": budget.UNREAD}
            spec = outline | {
                name: item
                for name, item in rule.read_oversized(self._oversized_spec).items()
                if outline.get(name, outline.get("*")) == budget.UNREAD
            }
        if self._meant is kinds.SIDECAR and (limits := self._sidecar_limits()):
            spec = spec | limits
        return rule.placeholder(spec)


def _refuse_unknown(fields: dict[str, Any], known: set[str], path: FieldPath) -> None:
    for name in fields:
        if name not in known:
            raise InvalidError(
                (*path, name), "unknown field", suggestions.one_of(name, sorted(known))
            )


def _refuse_blanks(value: Any, path: FieldPath) -> None:
    """Unset, a half-typed `from:` would match everyone, and a blank `action:` would allow."""
    if value is None and path != ("spec", "rules"):
        raise InvalidError(path, "this has no value; give it one, or leave it out")
    if isinstance(value, dict | list):
        for step, item in value.items() if isinstance(value, dict) else enumerate(value):
            _refuse_blanks(item, (*path, step))
