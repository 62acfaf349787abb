"""Writes the Gateway API's listeners as servers, so that one proxy can run both kinds."""

import heapq
from collections.abc import Sequence
from functools import partial
from operator import attrgetter

from meshpass_istiod.config import claims
from meshpass_istiod.config.gateway.server_tls import ServerTls
from meshpass_istiod.config.gateway.spec import GatewayPort, Server
from meshpass_istiod.ir.credential_names import GrantedTls, any_of_credentials
from meshpass_istiod.model.services import Workload
from meshpass_istiod.translate.gateway_api.decisions import GatewayApi
from meshpass_istiod.translate.gateway_api.listeners import ServedListener
from meshpass_istiod.translate.gateway_api.served_gateways import ServedGateway
from meshpass_istiod.translate.gateways.servers import GatewayServer


def with_listeners(
    servers: tuple[GatewayServer, ...],
    api: GatewayApi,
    gateways: Sequence[ServedGateway],
    workload: Workload,
    account: str,
) -> tuple[GatewayServer, ...]:
    """Adds the listeners of the Gateways that a proxy serves to its Istio servers, by age."""
    if not all(item.bound_hosts for item in gateways):
        # On a Gateway's own pods, another namespace's server would get round its allowedRoutes.
        servers = tuple(item for item in servers if item.gateway.namespace == workload.namespace)
    added = [
        _server_of(listener, api, _tls_of(listener, gateway, workload, account))
        for gateway in gateways
        for listener in gateway.all_listeners
        if listener.holds_hostname
    ]
    return tuple(heapq.merge(servers, added, key=attrgetter("port_since"))) if added else servers


def _server_of(listener: ServedListener, api: GatewayApi, tls: ServerTls | None) -> GatewayServer:
    """An invalid listener has no routes and no certificate, so its connections are closed."""
    routes = api.attached.get(listener, ()) if listener.is_served else ()
    namespaces = sorted({item.namespace for item in routes}) or ["~"]
    spec = listener.spec
    server = Server(
        port=GatewayPort(number=spec.port, protocol=spec.protocol),
        hosts=tuple(f"{namespace}/{listener.hostname}" for namespace in namespaces),
        tls=tls,
    )
    return GatewayServer(
        listener.owner,
        listener.position,
        server,
        listener.created,
        listener,
        routes,
        claimed=listener.claimed,
        port_since=listener.claimed.get(claims.server_port(server), listener.created),
    )


def _tls_of(
    listener: ServedListener, gateway: ServedGateway, workload: Workload, account: str
) -> ServerTls | None:
    if not (listener.terminates and listener.is_served):
        return ServerTls() if listener.is_tls else None
    named = partial(gateway.credential_for, workload=workload, account=account)
    pairs = tuple(dict.fromkeys(named(item.credential) for item in listener.certificates))
    if not (cas := listener.client_cas):
        return GrantedTls(mode="SIMPLE", credential_names=pairs)
    return GrantedTls(
        mode="OPTIONAL_MUTUAL" if cas.admits_anyone else "MUTUAL",
        credential_names=pairs,
        ca_cert_credential_name=any_of_credentials(map(named, cas.credentials)),
        accepts_untrusted=cas.admits_anyone,
    )
