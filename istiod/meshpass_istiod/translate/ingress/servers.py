"""Gives the ingress gateway a server for each host of the Ingresses that Meshpass serves."""

from collections import Counter
from typing import NamedTuple

from msgspec.structs import replace

from meshpass_istiod.config import claims
from meshpass_istiod.config.common.secret_names import require_secret_name
from meshpass_istiod.config.diagnostics import Code, Diagnostic, FieldPath
from meshpass_istiod.config.fields import selects
from meshpass_istiod.config.gateway.server_tls import ServerTls
from meshpass_istiod.config.gateway.spec import GatewayPort, Server
from meshpass_istiod.config.ingress import KubernetesIngress
from meshpass_istiod.config.ingress_classes import IngressClasses, ServedIngress
from meshpass_istiod.config.mesh.settings import MeshConfig
from meshpass_istiod.config.resources import ClaimTimes, Config, ConfigResource, Key
from meshpass_istiod.ir.credential_names import GrantedTls, checked_credential, granted_secret
from meshpass_istiod.model.services import Workload
from meshpass_istiod.translate.gateway_api.resolved_routes import ResolvedRoutes
from meshpass_istiod.translate.gateways.servers import GatewayServer
from meshpass_istiod.translate.ingress.paths import (
    ANY_HOST,
    binding_of,
    names_for,
    paths_by_host,
    routes_of,
)

_LABEL, _USUAL_SELECTOR, _USUAL_SERVICE = "istio", "ingressgateway", "istio-ingressgateway"
_HTTP, _HTTPS = GatewayPort(number=80, protocol="HTTP"), GatewayPort(number=443, protocol="HTTPS")


def gateway_labels(mesh: MeshConfig) -> dict[str, str]:
    """Returns the labels of the proxies that serve Ingresses, by Istio's rule."""
    by_service = "" if mesh.ingress_service == _USUAL_SERVICE else mesh.ingress_service
    return {_LABEL: mesh.ingress_selector or by_service or _USUAL_SELECTOR}


def gateway_namespace(mesh: MeshConfig) -> str:
    return mesh.ingress_namespace or mesh.root_namespace


class Ingresses:
    """The servers and routes of the mesh's Ingresses.

    The Ingresses of one namespace share a host's servers, and the usual rules protect that host
    from other namespaces.
    """

    def __init__(self, config: Config, mesh: MeshConfig, domain: str, *, are_local: bool) -> None:
        """With `are_local`, only the proxies in `ingressNamespace` serve them."""
        self.served = {item.resource.key: item for item in IngressClasses(config, mesh).served()}
        self.routes: list[ResolvedRoutes] = []
        self.warnings: list[Diagnostic] = []
        self._labels, self._namespace = gateway_labels(mesh), gateway_namespace(mesh)
        self._are_local = are_local
        self._servers: dict[tuple[str, int, tuple[str, ...]], GatewayServer] = {}
        self._certificates: dict[tuple[str, str], _Certificate] = {}  # by namespace and host
        self._positions: Counter[Key] = Counter()
        for item in self.served.values():
            self._note_certificates(item)
        for item in self.served.values():
            self._add(item.resource, domain)

    def servers_of(self, workload: Workload) -> list[GatewayServer]:
        """Anyone can give a pod the label, so only a trusted one gets an Ingress's own Secret."""
        if not (self._servers and selects(self._labels, dict(workload.labels))):
            return []
        is_at_home = workload.namespace == self._namespace
        if is_at_home and not workload.is_guess:
            return [*self._servers.values()]
        if self._are_local and not is_at_home:
            return []
        return [_with_checked_secret(x, workload.namespace) for x in self._servers.values()]

    def _note_certificates(self, ingress: ServedIngress) -> None:
        key, spec = ingress.resource.key, ingress.resource.spec
        for index, entry in enumerate(spec.tls):
            path = ("spec", "tls", index, "secretName")
            try:
                require_secret_name(entry.secret_name, "secretName")
            except ValueError:
                text, effect = "this names no Secret", "its hosts get no HTTPS"
                self.warnings.append(Code.CREDENTIAL_UNUSABLE.at(key, path, text, effect=effect))
                continue
            found = _Certificate(ingress, path[:-1], entry.secret_name)
            for host in entry.hosts or spec.hosts:
                first = self._certificates.setdefault((key.namespace, host), found)
                if first.tls != found.tls:
                    text = f"{first.ingress.resource.key} gives {host} another Secret"
                    self.warnings.append(Code.OVERRULED.at(key, path, text))

    def _add(self, ingress: ConfigResource[KubernetesIngress], domain: str) -> None:
        key = ingress.key
        for host, paths in paths_by_host(ingress.spec).items():
            if paths:
                since = max(ingress.created, ingress.since(claims.routed_host(host)))
                self.routes.append(routes_of(key, since, host, paths, domain))
            # A solver beside the gateway would otherwise take the host from its own namespace.
            is_solver = paths and all(item.is_challenge for item in paths)
            plain = Server(port=_HTTP, hosts=(ANY_HOST if is_solver else host,))
            named = claims.served_host(host)
            times = {named: ingress.since(named)}
            self._serve(ingress, host, plain, ("spec",), times)
            covering = (self._certificates.get((key.namespace, x)) for x in names_for(host))
            if not is_solver and (found := next(filter(None, covering), None)):
                secure = Server(port=_HTTPS, hosts=(host,), tls=found.tls)
                holder, credential = found.ingress.resource, found.tls.credential_name
                since = holder.since(claims.ingress_key_pair(holder, found.secret))
                times[claims.key_pair(credential)] = since
                self._serve(holder, host, secure, found.path, times)
        for path, backend in ingress.spec.backends():
            if backend.resource:
                text, effect = "a backend must be a Service", "its requests get status 500"
                found_at = (*path, "resource")
                self.warnings.append(Code.UNSUPPORTED_FIELD.at(key, found_at, text, effect=effect))

    def _serve(
        self,
        ingress: ConfigResource[KubernetesIngress],
        host: str,
        spec: Server,
        path: FieldPath,
        times: dict[str, float],
    ) -> None:
        key, binding = ingress.key, binding_of(ingress.key.namespace, host)
        if (place := (binding, spec.port.number, spec.hosts)) not in self._servers:
            self._positions[key] += 1
            self._servers[place] = GatewayServer(
                key,
                self._positions[key],
                spec,
                ingress.created,
                binding=binding,
                field=path,
                claimed=ClaimTimes(times),
                port_since=ingress.since(claims.server_port(spec)),
            )


class _Certificate(NamedTuple):
    """One entry of an Ingress's `tls`."""

    ingress: ServedIngress
    path: FieldPath
    secret: str

    @property
    def tls(self) -> ServerTls:
        if self.ingress.is_istios:
            return ServerTls(mode="SIMPLE", credential_name=self.secret)
        return GrantedTls(
            mode="SIMPLE",
            credential_name=granted_secret(self.ingress.resource.key.namespace, self.secret),
        )


def _with_checked_secret(server: GatewayServer, namespace: str) -> GatewayServer:
    """In a cluster, the proxy then gets only a Secret beside it that its account may read."""
    if not isinstance(tls := server.spec.tls, GrantedTls):
        return server
    checked = replace(tls, credential_name=checked_credential(tls.credential_name, namespace))
    return server._replace(spec=replace(server.spec, tls=checked))
