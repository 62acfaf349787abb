"""Decides which BackendTLSPolicy applies to each port of a Service, and the TLS that it gives."""

from collections.abc import Iterator

from meshpass_istiod.config.destination_rule.client_tls import (
    ClientTls,
    GrantedClientTls,
    UnreadableTls,
)
from meshpass_istiod.config.gateway_api.backend_tls_policy import (
    SYSTEM_ROOTS,
    BackendTargets,
    BackendTLSPolicy,
    LocalReference,
)
from meshpass_istiod.config.resources import Config, ConfigResource, Key
from meshpass_istiod.ir.credential_names import granted_config_map
from meshpass_istiod.model.services import Service
from meshpass_istiod.translate.gateway_api.backends import host_of

Policy = ConfigResource[BackendTargets]

_CLOSED = UnreadableTls(mode="SIMPLE")


class BackendTlsPolicies:
    """The mesh's BackendTLSPolicies. One for a port outranks one for its whole Service."""

    def __init__(self, config: Config, domain: str) -> None:
        self.policies = config.all(BackendTargets)
        self.hosts: dict[str, dict[str, Policy]] = {}  # then by a port's name, or ""
        # A placeholder has no age, and must not displace a valid policy.
        for item in sorted(self.policies, key=lambda x: not isinstance(x.spec, BackendTLSPolicy)):
            for target in item.spec.target_refs:
                if is_service(key := target.key(item.key.namespace)):
                    self.hosts.setdefault(host_of(key, domain), {}).setdefault(
                        target.section_name, item
                    )

    def of(self, service: Service) -> Iterator[tuple[int, Policy]]:
        """Yields each port of the service that has a policy."""
        if by_section := self.hosts.get(service.host):
            for port in service.ports:
                if found := by_section.get(port.name) or by_section.get(""):
                    yield port.number, found


def is_service(key: Key) -> bool:
    return (key.group, key.kind) == ("", "Service")


def roots_credential(reference: LocalReference, namespace: str) -> str | None:
    """Returns the credential's name, or None if the reference is not to a ConfigMap."""
    key = reference.key(namespace)
    is_config_map = (key.group, key.kind) == ("", "ConfigMap")
    return granted_config_map(key.namespace, key.name) if is_config_map else None


def client_tls(policy: Policy, key_pair: str) -> ClientTls:
    """A policy that cannot be honoured closes the port, which never gets plain text."""
    if not isinstance(policy.spec, BackendTLSPolicy):
        return _CLOSED
    asked = policy.spec.validation
    roots = [roots_credential(item, policy.key.namespace) for item in asked.ca_certificate_refs]
    if None in roots or asked.well_known not in ("", SYSTEM_ROOTS):
        return _CLOSED
    return GrantedClientTls(
        mode="SIMPLE",
        sni=asked.hostname,
        subject_alt_names=tuple(item.hostname or item.uri for item in asked.subject_alt_names),
        roots=tuple(filter(None, roots)),
        key_pair=key_pair,
    )
