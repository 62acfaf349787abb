"""Decides which Gateways Meshpass serves, on which proxies, and with which ListenerSets."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from meshpass_istiod.config.diagnostics import FieldPath
from meshpass_istiod.config.fields import is_ip, without_final_dot
from meshpass_istiod.config.gateway_api.deployment_name import deployment_name
from meshpass_istiod.config.gateway_api.gateway import GATEWAY_NAME, KubernetesGateway, ListenerSet
from meshpass_istiod.config.gateway_api.gateway_class import (
    CLASS_NAMES,
    CONTROLLER_NAME,
    GatewayClass,
)
from meshpass_istiod.config.gateway_api.namespace import Namespace
from meshpass_istiod.config.resources import Config, ConfigResource, Key
from meshpass_istiod.ir.credential_names import CredentialPlace, checked_credential
from meshpass_istiod.model.services import Workload
from meshpass_istiod.translate.gateway_api.certificates import Certificate, key_pair
from meshpass_istiod.translate.gateway_api.grants import Grants
from meshpass_istiod.translate.gateway_api.listeners import (
    ListenerOwner,
    PortClaims,
    ServedListener,
)
from meshpass_istiod.translate.gateway_api.outcomes import ACCEPTED, Condition

_NAMESPACE_NAME = "kubernetes.io/metadata.name"


class ServedListenerSet(NamedTuple):
    key: Key
    listeners: tuple[ServedListener, ...]
    refusal: Condition | None = None  # with one, it has no listeners


class ServedGateway:
    """A Gateway of one of Meshpass's classes."""

    def __init__(
        self,
        resource: ConfigResource[KubernetesGateway],
        class_refusal: Condition | None,
        grants: Grants,
        domain: str,
    ) -> None:
        self.resource, self.key, spec = resource, resource.key, resource.spec
        self.class_name = spec.gateway_class_name
        self.deployment_name = deployment_name(self.key.name, self.class_name)  # its account's too
        # The hosts of the Services whose pods serve it. With none, it has pods of its own.
        self.bound_hosts = tuple(
            _service_host(item.value, self.key.namespace, domain)
            for item in spec.addresses
            if item.type == "Hostname" and item.value
        )
        self.refusal = next(self._refusals(class_refusal), None)
        self.listeners = _listeners_of(resource, resource, grants)
        self.listener_sets: list[ServedListenerSet] = []
        self.backend_certificate: Certificate | None = None
        if reference := spec.tls.backend.client_certificate_ref:
            path = ("spec", "tls", "backend", "clientCertificateRef")
            reason = "InvalidClientCertificateRef"
            self.backend_certificate = key_pair(self.key, reference, path, grants, reason)

    @property
    def is_accepted(self) -> bool:
        return not self.refusal

    @property
    def client_certificate(self) -> str | None:
        """The credential that it shows to backends. An invalid reference gives a missing one."""
        return self.backend_certificate.credential if self.backend_certificate else None

    @property
    def all_listeners(self) -> list[ServedListener]:
        return [*self.listeners, *(x for item in self.listener_sets for x in item.listeners)]

    @property
    def certificates(self) -> list[Certificate]:
        """Every reference to a key pair or to CAs, its ListenerSets' included."""
        found = [self.backend_certificate] if self.backend_certificate else []
        for item in self.all_listeners:
            found += item.certificates
            found += item.client_cas.certificates if item.client_cas else ()
        return found

    @property
    def ports(self) -> list[int]:
        return sorted({item.spec.port for item in self.all_listeners if item.holds_hostname})

    def is_served_by(self, workload: Workload, service_hosts: frozenset[str]) -> bool:
        """`service_hosts` are those of the Services that select the workload."""
        if self.refusal or workload.namespace != self.key.namespace:
            return False
        if self.bound_hosts:
            return not service_hosts.isdisjoint(self.bound_hosts)
        return (GATEWAY_NAME, self.key.name) in workload.labels

    def credential_for(self, credential: str, workload: Workload, account: str) -> str:
        """Returns the name by which a proxy that serves this Gateway asks for a credential.

        A label or an address proves little, so any but the Gateway's own pods need permission for
        the Secrets beside them. Another namespace's are granted to whatever the Gateway chooses.
        """
        if self.bound_hosts:
            place = CredentialPlace.named(credential, workload.namespace)
            is_granted = place.namespace != workload.namespace
        else:
            is_granted = account == self.deployment_name
        if is_granted and not workload.is_guess:
            return credential
        return checked_credential(credential, workload.namespace)

    def _refusals(self, class_refusal: Condition | None) -> Iterator[Condition]:
        spec = self.resource.spec
        if class_refusal:
            message = f"the GatewayClass {self.class_name} is not accepted"
            yield class_refusal._replace(message=message, path=("spec", "gatewayClassName"))
        if spec.infrastructure.parameters_ref:
            yield _no_parameters(("spec", "infrastructure", "parametersRef"))
        for index, item in enumerate(spec.addresses):
            path = ("spec", "addresses", index)
            if item.type not in ("IPAddress", "Hostname"):
                message = "expected the type IPAddress or Hostname"
                yield Condition.unmet(ACCEPTED, "UnsupportedAddress", message, path)
            elif item.type == "IPAddress" and item.value and not is_ip(item.value):
                message = "expected an IP address, or the type Hostname"
                yield Condition.unmet(ACCEPTED, "UnsupportedAddress", message, path)


class ServedGateways:
    """Meshpass's classes and Gateways. No route affects them."""

    KINDS = (GatewayClass, KubernetesGateway, ListenerSet, Namespace)

    def __init__(self, config: Config, grants: Grants, domain: str) -> None:
        self._labels = {item.key.name: item.labels for item in config.all(Namespace)}
        self.classes: dict[Key, Condition | None] = {}  # each with its refusal
        self.gateways: dict[Key, ServedGateway] = {}
        # By the key of a Gateway or a ListenerSet, which a route may name as its parent.
        self.listeners: dict[Key, tuple[ServedListener, ...]] = {}
        refusals = self._classes(config)
        for resource in config.all(KubernetesGateway):
            if (name := resource.spec.gateway_class_name) in refusals:
                gateway = ServedGateway(resource, refusals[name], grants, domain)
                self.gateways[gateway.key], self.listeners[gateway.key] = gateway, gateway.listeners
        for item in config.all(ListenerSet):
            if parent := self.gateways.get(item.spec.parent_ref.key(item.key.namespace)):
                parent.listener_sets.append(added := self._listener_set(item, parent, grants))
                self.listeners[item.key] = added.listeners
        self._mark_conflicts()

    def labels_of(self, namespace: str) -> Mapping[str, str]:
        return {**self._labels.get(namespace, {}), _NAMESPACE_NAME: namespace}

    def _classes(self, config: Config) -> dict[str, Condition | None]:
        """Returns the refusal of each class that is Meshpass's, by its name."""
        found: dict[str, Condition | None] = dict.fromkeys(CLASS_NAMES)
        for item in config.all(GatewayClass):
            if item.spec.controller_name == CONTROLLER_NAME:
                path = ("spec", "parametersRef")
                refusal = _no_parameters(path) if item.spec.parameters_ref else None
                found[item.key.name] = self.classes[item.key] = refusal
            else:
                found.pop(item.key.name, None)
        return found

    def _listener_set(
        self, resource: ConfigResource[ListenerSet], parent: ServedGateway, grants: Grants
    ) -> ServedListenerSet:
        key, allowed = resource.key, parent.resource.spec.allowed_listeners.namespaces
        labels = self.labels_of(key.namespace)
        if not allowed.includes(key.namespace, labels, parent.key.namespace, "None"):
            reason = "NotAllowed"
            message = f"the allowedListeners of {parent.key} do not include {key.namespace}"
        elif parent.refusal:
            reason, message = "ParentNotAccepted", f"{parent.key} is not accepted"
        else:
            return ServedListenerSet(key, _listeners_of(resource, parent.resource, grants))
        refusal = Condition.unmet(ACCEPTED, reason, message, ("spec", "parentRef"))
        return ServedListenerSet(key, (), refusal)

    def _mark_conflicts(self) -> None:
        """Gateways that are bound to one Service share its ports."""
        shared: dict[tuple[str, str], PortClaims] = {}
        for key, gateway in self.gateways.items():
            places = [(key.namespace, x) for x in gateway.bound_hosts if gateway.is_accepted]
            claims = next((shared[x] for x in places if x in shared), PortClaims())
            shared |= {place: claims for place in places if place not in shared}
            claims.add(gateway.listeners)
            for item in gateway.listener_sets:
                claims.add(item.listeners)


def _listeners_of(
    owner: ListenerOwner, gateway: ConfigResource[KubernetesGateway], grants: Grants
) -> tuple[ServedListener, ...]:
    positions = range(len(owner.spec.listeners))
    return tuple(ServedListener(owner, position, gateway, grants) for position in positions)


def _no_parameters(path: FieldPath) -> Condition:
    return Condition.unmet(ACCEPTED, "InvalidParameters", "parameters are not supported", path)


def _service_host(address: str, namespace: str, domain: str) -> str:
    """Writes `name`, `name.namespace` or `name.namespace.svc` in full."""
    host = without_final_dot(address).lower()
    name, _, rest = host.partition(".")
    is_short = rest in ("", namespace, f"{namespace}.svc")
    return f"{name}.{namespace}.svc.{domain}" if is_short else host
