"""Kubernetes' Ingress and IngressClass.

The models accept all that the API server does, because most Ingresses are another controller's.
"""

from collections.abc import Iterator
from typing import Annotated, Any, Literal

import msgspec

from meshpass_istiod.config.diagnostics import FieldPath
from meshpass_istiod.config.fields import Model, Name, is_host, require

INGRESS_GROUP = "networking.k8s.io"
CLASS_ANNOTATION = "kubernetes.io/ingress.class"


def _require_host(host: str, field: str) -> None:
    is_name = is_host(host) and host != "*" and host == host.lower()
    require(is_name, field, f"{host!r} is not a DNS name in lower case")


class IngressPort(Model, frozen=True):
    name: str = ""
    number: Annotated[int, msgspec.Meta(ge=0, le=65535)] = 0

    def __post_init__(self) -> None:
        require(bool(self.name) != bool(self.number), "number", "give either this or name")


class IngressService(Model, frozen=True):
    name: Name
    port: IngressPort

    def __post_init__(self) -> None:
        is_label = is_host(self.name) and not {*".*"} & {*self.name}
        require(is_label, "name", f"{self.name!r} is not the name of a Service")


class IngressBackend(Model, frozen=True):
    service: IngressService | None = None
    resource: dict[str, Any] | None = None

    def __post_init__(self) -> None:
        require(bool(self.service) != bool(self.resource), "service", "give this or resource")


class IngressPath(Model, frozen=True):
    backend: IngressBackend
    path_type: Literal["Exact", "Prefix", "ImplementationSpecific"]
    path: str = ""

    def __post_init__(self) -> None:
        may_be_empty = self.path_type == "ImplementationSpecific" and not self.path
        require(self.path.startswith("/") or may_be_empty, "path", "this must start with /")


class IngressPaths(Model, frozen=True):
    paths: tuple[IngressPath, ...]


class IngressRule(Model, frozen=True):
    host: str = ""
    http: IngressPaths | None = None

    def __post_init__(self) -> None:
        if self.host:
            _require_host(self.host, "host")


class IngressCertificate(Model, frozen=True):
    """One entry of `tls`. With no hosts, it is for all those of the Ingress."""

    hosts: tuple[str, ...] = ()
    secret_name: str = ""

    def __post_init__(self) -> None:
        for host in self.hosts:
            _require_host(host, "hosts")


class KubernetesIngress(Model, frozen=True):
    """An Ingress. A Sidecar has a part of that name too."""

    ingress_class_name: str = ""
    default_backend: IngressBackend | None = None
    tls: tuple[IngressCertificate, ...] = ()
    rules: tuple[IngressRule, ...] = ()

    def __post_init__(self) -> None:
        require(self.rules or self.default_backend, "rules", "give this or defaultBackend")

    @property
    def hosts(self) -> list[str]:
        """The hosts of its rules and certificates. A rule with none has `*`."""
        hosts = [rule.host or "*" for rule in self.rules] or ["*"]
        return [*dict.fromkeys([*hosts, *(host for entry in self.tls for host in entry.hosts)])]

    def backends(self) -> Iterator[tuple[FieldPath, IngressBackend]]:
        if self.default_backend:
            yield ("spec", "defaultBackend"), self.default_backend
        for index, rule in enumerate(self.rules):
            for place, item in enumerate(rule.http.paths if rule.http else ()):
                yield ("spec", "rules", index, "http", "paths", place, "backend"), item.backend


class IngressClass(Model, frozen=True):
    controller: Name
    parameters: dict[str, Any] | None = None
