"""The Gateway API's Gateway, and the ListenerSets that add listeners to one."""

from collections.abc import Mapping
from typing import Annotated, Literal

import msgspec

from meshpass_istiod.config.fields import Labels, Model, Name, PortNumber, require
from meshpass_istiod.config.gateway_api.references import (
    GROUP,
    Hostname,
    ObjectName,
    ObjectReference,
    ParentGatewayReference,
    require_hostname,
)
from meshpass_istiod.config.mesh.label_selectors import LabelSelector

GATEWAY_NAME = f"{GROUP}/gateway-name"  # the label of a Gateway's own pods


class AllowedNamespaces(Model, frozen=True):
    """The namespaces whose routes or ListenerSets may attach."""

    from_: Literal["All", "Selector", "Same", "None"] | None = msgspec.field(
        name="from", default=None
    )
    selector: LabelSelector | None = None

    def includes(self, name: str, labels: Mapping[str, str], own: str, default: str) -> bool:
        match self.from_ or default:
            case "Selector":
                return self.selector is not None and self.selector.selects(labels)
            case "Same":
                return name == own
        return self.from_ == "All"


class RouteGroupKind(Model, frozen=True):
    kind: Name
    group: str = GROUP


class AllowedRoutes(Model, frozen=True):
    namespaces: AllowedNamespaces = AllowedNamespaces()
    kinds: tuple[RouteGroupKind, ...] = ()


class AllowedListeners(Model, frozen=True):
    namespaces: AllowedNamespaces = AllowedNamespaces()


class ListenerTls(Model, frozen=True):
    mode: Literal["Terminate", "Passthrough"] = "Terminate"
    certificate_refs: tuple[ObjectReference, ...] = ()
    options: Labels = {}


class Listener(Model, frozen=True):
    name: Name
    port: PortNumber
    protocol: Name
    hostname: Hostname | None = None
    tls: ListenerTls | None = None
    allowed_routes: AllowedRoutes = AllowedRoutes()

    def __post_init__(self) -> None:
        if self.hostname:
            require_hostname(self.hostname, "hostname")


Listeners = Annotated[tuple[Listener, ...], msgspec.Meta(min_length=1, max_length=64)]


class GatewayAddress(Model, frozen=True):
    type: Name = "IPAddress"
    value: str = ""


class ParametersReference(Model, frozen=True):
    group: str
    kind: Name
    name: Name
    namespace: str = ""


class Infrastructure(Model, frozen=True):
    labels: Labels = {}
    annotations: Labels = {}
    parameters_ref: ParametersReference | None = None


class ClientValidation(Model, frozen=True):
    ca_certificate_refs: Annotated[tuple[ObjectReference, ...], msgspec.Meta(min_length=1)]
    mode: Literal["AllowValidOnly", "AllowInsecureFallback"] = "AllowValidOnly"


class FrontendSettings(Model, frozen=True):
    validation: ClientValidation | None = None


class FrontendPort(Model, frozen=True):
    port: PortNumber
    tls: FrontendSettings


class FrontendTls(Model, frozen=True):
    default: FrontendSettings
    per_port: tuple[FrontendPort, ...] = ()

    def __post_init__(self) -> None:
        ports = {item.port for item in self.per_port}
        require(len(ports) == len(self.per_port), "perPort", "give each port once")


class GatewayBackendTls(Model, frozen=True):
    client_certificate_ref: ObjectReference | None = None


class GatewayTls(Model, frozen=True):
    frontend: FrontendTls = FrontendTls(default=FrontendSettings())
    backend: GatewayBackendTls = GatewayBackendTls()


class KubernetesGateway(Model, frozen=True):
    """The Gateway of the group gateway.networking.k8s.io."""

    gateway_class_name: ObjectName
    listeners: Listeners
    addresses: tuple[GatewayAddress, ...] = ()
    infrastructure: Infrastructure = Infrastructure()
    allowed_listeners: AllowedListeners = AllowedListeners()
    tls: GatewayTls = GatewayTls()

    def __post_init__(self) -> None:
        _require_distinct_names(self.listeners)


class ListenerSet(Model, frozen=True):
    parent_ref: ParentGatewayReference
    listeners: Listeners

    def __post_init__(self) -> None:
        _require_distinct_names(self.listeners)


def _require_distinct_names(listeners: tuple[Listener, ...]) -> None:
    names = {item.name for item in listeners}
    require(len(names) == len(listeners), "listeners", "give each a name of its own")
