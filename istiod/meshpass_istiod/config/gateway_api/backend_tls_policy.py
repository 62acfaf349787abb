"""BackendTLSPolicy: the TLS with which gateways connect to a Service."""

from contextlib import suppress
from typing import Annotated, Any, Literal, Self

import msgspec

from meshpass_istiod.config.conversion import as_list
from meshpass_istiod.config.fields import Model, Name, require
from meshpass_istiod.config.gateway_api.references import Hostname, ObjectName, require_hostname
from meshpass_istiod.config.resources import Key
from meshpass_istiod.config.suggestions import respelled

SYSTEM_ROOTS = "System"


class LocalReference(Model, frozen=True, kw_only=True):
    """Names an object in the policy's own namespace."""

    kind: Name
    name: ObjectName
    group: str = ""

    def key(self, namespace: str) -> Key:
        return Key(self.kind, namespace, self.name, "" if self.group == "core" else self.group)


class BackendTarget(LocalReference, frozen=True, kw_only=True):
    section_name: str = ""  # the name of one of a Service's ports


class SubjectAltName(Model, frozen=True):
    type: Literal["Hostname", "URI"]
    hostname: Hostname | None = None
    uri: str = ""

    def __post_init__(self) -> None:
        is_uri = self.type == "URI"
        require(bool(self.hostname) != is_uri, "hostname", "give this with the type Hostname alone")
        require(bool(self.uri) == is_uri, "uri", "give this with the type URI alone")
        require("://" in self.uri or not is_uri, "uri", "expected scheme://rest")


class BackendValidation(Model, frozen=True):
    """How a gateway verifies the backend's certificate."""

    hostname: Hostname
    ca_certificate_refs: Annotated[tuple[LocalReference, ...], msgspec.Meta(max_length=8)] = ()
    well_known: str = msgspec.field(default="", name="wellKnownCACertificates")
    subject_alt_names: tuple[SubjectAltName, ...] = ()

    def __post_init__(self) -> None:
        require_hostname(self.hostname, "hostname")
        require("*" not in self.hostname, "hostname", "a server name has no wildcard")
        is_one = bool(self.ca_certificate_refs) != bool(self.well_known)
        require(is_one, "caCertificateRefs", "give either this or wellKnownCACertificates")


class BackendTargets(Model, frozen=True):
    """A BackendTLSPolicy's targets. Alone, they stand in for an invalid one, and are closed."""

    target_refs: Annotated[tuple[BackendTarget, ...], msgspec.Meta(min_length=1)]

    @classmethod
    def in_place_of(cls, spec: Any) -> Self | None:
        """If a target's port cannot be read, all its ports are closed."""
        targets = []
        for given in as_list(respelled(spec, ["targetRefs"]).get("targetRefs")):
            fields = respelled(given, ["name", "sectionName"])
            for names in (("name", "sectionName"), ("name",)):
                with suppress(KeyError, msgspec.ValidationError):
                    target = {"kind": "Service"} | {name: fields[name] for name in names}
                    targets.append(msgspec.convert(target, BackendTarget))
                    break
        return cls(target_refs=tuple(targets)) if targets else None


class BackendTLSPolicy(BackendTargets, frozen=True):
    validation: BackendValidation
    options: dict[str, str] = {}

    def __post_init__(self) -> None:
        """A Service that is named with a typo would get plain text."""
        for target in self.target_refs:
            is_meant = target.kind.lower() in ("service", "services")
            is_exact = target.key("")._replace(name="") == Key("Service", "", "")
            require(is_exact or not is_meant, "targetRefs", 'write kind: Service and group: ""')
