"""How the Gateway API's resources refer to other objects, and what all its routes have."""

from typing import Annotated

import msgspec

from meshpass_istiod.config.fields import Model, Name, PortNumber, is_host, is_ip, require
from meshpass_istiod.config.resources import Key

GROUP = "gateway.networking.k8s.io"

_LABEL = "[a-z0-9]([-a-z0-9]*[a-z0-9])?"

# Without a cluster these name folders, so neither may have a slash or be "..".
ObjectName = Annotated[str, msgspec.Meta(pattern=r"\A[A-Za-z0-9][\w.-]*\Z", max_length=253)]
NamespaceName = Annotated[str, msgspec.Meta(pattern=rf"\A({_LABEL})?\Z", max_length=63)]
Hostname = Annotated[str, msgspec.Meta(pattern=rf"\A(\*\.)?{_LABEL}(\.{_LABEL})*\Z")]


class ObjectReference(Model, frozen=True, kw_only=True):
    """Names a Secret, unless it gives another kind."""

    name: ObjectName
    group: str = ""
    kind: Name = "Secret"
    namespace: NamespaceName = ""

    def key(self, own_namespace: str) -> Key:
        group = "" if self.group == "core" else self.group
        return Key(self.kind, self.namespace or own_namespace, self.name, group)


class ParentGatewayReference(ObjectReference, frozen=True, kw_only=True):
    group: str = GROUP
    kind: Name = "Gateway"


class ParentReference(ParentGatewayReference, frozen=True, kw_only=True):
    section_name: str = ""
    port: PortNumber | None = None


class BackendReference(ObjectReference, frozen=True, kw_only=True):
    kind: Name = "Service"
    port: PortNumber | None = None


class BackendRef(BackendReference, frozen=True, kw_only=True):
    weight: Annotated[int, msgspec.Meta(ge=0, le=1_000_000)] = 1


class Route(Model, frozen=True, kw_only=True):
    """The fields that HTTPRoute, GRPCRoute and TLSRoute share."""

    parent_refs: Annotated[tuple[ParentReference, ...], msgspec.Meta(max_length=32)] = ()
    hostnames: Annotated[tuple[Hostname, ...], msgspec.Meta(max_length=1024)] = ()

    def __post_init__(self) -> None:
        for name in self.hostnames:
            require_hostname(name, "hostnames")


def require_hostname(name: str, field: str) -> None:
    require(is_host(name) and not is_ip(name), field, f"{name!r} is not a DNS name")
