"""Keeps another namespace's endpoints from leading a proxy to the ports that control it.

Envoy's admin port and the agent's status port obey any caller on a pod's loopback, Envoy included.
"""

from meshpass._internal.addresses import ip_of
from meshpass._internal.sidecar.ports import ENVOY_ADMIN, STATUS
from meshpass_istiod.model.services import Endpoint

_DEFAULTS = {"proxyAdminPort": ENVOY_ADMIN, "statusPort": STATUS}
USUAL_CONTROL_PORTS = tuple(_DEFAULTS.values())


def control_ports_in(proxy_config: object) -> tuple[int, ...]:
    """Reads the admin and status ports from node metadata, where every number is a float."""
    given = proxy_config if isinstance(proxy_config, dict) else {}
    return tuple(
        int(port) if isinstance(port := given.get(name), float) and 0 < port < 2**16 else default
        for name, default in _DEFAULTS.items()
    )


def may_lead_to(endpoint: Endpoint, control_ports: tuple[int, ...]) -> bool:
    """Says whether an endpoint may be a control port on loopback. Any DNS name may lead there."""
    if endpoint.port not in control_ports:
        return False
    try:
        address = ip_of(endpoint.address)
    except ValueError:
        return True
    return address.is_loopback or address.is_unspecified
