"""Finds the provider that a workload's CUSTOM policies name, among what its proxy can reach."""

from collections.abc import Mapping, Set

from meshpass_istiod.config.mesh_config import MeshConfig
from meshpass_istiod.config.providers import Authorizer
from meshpass_istiod.discovery.access.policy import Demands
from meshpass_istiod.model.services import Service


def authorizer_for(
    demands: Demands,
    mesh: MeshConfig,
    reachable: Mapping[str, Service],
    contested_hosts: Set[str],
) -> Authorizer:
    """Raises LookupError, with the reason, where there is none that can be relied on."""
    name, *others = sorted({item.provider for item in demands.policies if item.provider})
    if others:
        raise LookupError(f"a workload can have one provider, not {name} and {others[0]}")
    found = [item.authorizer for item in mesh.extension_providers if item.name == name]
    if len(found) != 1:
        raise LookupError(f"the mesh has {len(found)} valid extensionProviders named {name}")
    authorizer, service = found[0], reachable.get(found[0].host)
    # A namespace could otherwise answer in the provider's place, with a ServiceEntry of its own.
    if not authorizer.namespace and authorizer.host in contested_hosts:
        raise LookupError(f"several namespaces define {authorizer.host}: write <namespace>/<host>")
    if not (
        service
        and authorizer.namespace in ("", service.namespace)
        and any(port.number == authorizer.port for port in service.ports)
    ):
        raise LookupError(
            f"the provider {name}, at {authorizer.service}:{authorizer.port}, is no service that "
            "this proxy can reach"
        )
    return authorizer
