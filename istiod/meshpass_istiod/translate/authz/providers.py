"""Finds the provider that a workload's CUSTOM policies name, among what its proxy can reach."""

from collections.abc import Mapping, Set

from meshpass_istiod.config.mesh.providers import Authorizer, Remote
from meshpass_istiod.config.mesh.settings import MeshConfig
from meshpass_istiod.ir.authz import EffectivePolicy
from meshpass_istiod.model.services import Service


def authorizer_for(
    effective_policy: EffectivePolicy,
    mesh: MeshConfig,
    reachable: Mapping[str, Service],
    contested_hosts: Set[str],
) -> Authorizer:
    """Returns the provider, or raises LookupError with the reason why none can be relied on."""
    name, *others = sorted({item.provider for item in effective_policy.policies if item.provider})
    if others:
        raise LookupError(f"a workload can have one provider, not {name} and {others[0]}")
    named = (item for item in mesh.extension_providers if item.name == name)
    found = [item.authorizer for item in named if item.authorizer]
    if len(found) != 1:
        raise LookupError(f"the mesh has {len(found)} valid extensionProviders named {name}")
    verify_reachable(name, found[0], reachable, contested_hosts)
    return found[0]


def verify_reachable(
    name: str, provider: Remote, reachable: Mapping[str, Service], contested_hosts: Set[str]
) -> None:
    """Raises LookupError unless the provider's address is exactly one service in the scope."""
    service = reachable.get(provider.host)
    # A namespace could otherwise answer in the provider's place, with a ServiceEntry of its own.
    if not provider.namespace and provider.host in contested_hosts:
        raise LookupError(f"several namespaces define {provider.host}: write <namespace>/<host>")
    if not (
        service
        and provider.namespace in ("", service.namespace)
        and any(port.number == provider.port for port in service.ports)
    ):
        raise LookupError(
            f"the provider {name}, at {provider.service}:{provider.port}, is no service that "
            "this proxy can reach"
        )
