"""What a VM may register, and under which name."""

import re
from ipaddress import ip_address
from typing import Any

import grpc
import msgspec

from meshpass_istiod.config.kinds import WORKLOAD_ENTRY, WORKLOAD_GROUP
from meshpass_istiod.config.resources import ConfigResource, Key
from meshpass_istiod.config.validation import HEALTH_CHECKED
from meshpass_istiod.config.workload_entry import WorkloadEntry, canonical_address
from meshpass_istiod.model.instances import GROUP as GROUP
from meshpass_istiod.model.instances import POD
from meshpass_istiod.sources.registry import Entry, Registry
from meshpass_istiod.translate.node import NodeError, ProxyNode

_DENIED, _PRECONDITION = grpc.StatusCode.PERMISSION_DENIED, grpc.StatusCode.FAILED_PRECONDITION
_LONGEST_NAME = 253


def key_for(node: ProxyNode) -> Key:
    """Returns the key of the entry that the proxy registers, or else of the one that it names."""
    name = node.claims.name
    if node.register_in_group:
        address = _in_a_name(canonical_address(node.claims.addresses[0]))
        name = "-".join(filter(None, [node.register_in_group, address, node.network.lower()]))
        name = name[-_LONGEST_NAME:].strip("-.")
    return WORKLOAD_ENTRY.key(node.claims.identity.namespace, name)


def is_registered(entry: Entry, registry: Registry) -> bool:
    return GROUP in entry.annotations and not registry.is_in_files(entry.key)


def belongs_to(entry: Entry, node: ProxyNode) -> bool:
    return (entry.spec.service_account or "default") == node.claims.identity.service_account


def entry_for(node: ProxyNode, registry: Registry) -> Entry:
    """Raises NodeError if it may not be registered."""
    identity, key = node.claims.identity, key_for(node)
    group_key = WORKLOAD_GROUP.key(identity.namespace, node.register_in_group)
    if not (group := registry.groups.get(group_key)):
        raise NodeError(
            f"{group_key} is missing, invalid or outside discoverySelectors", _PRECONDITION
        )
    template, metadata = group.spec.template, group.spec.metadata
    if template.service_account not in ("", identity.service_account):
        raise NodeError(f"{group_key} is not for {identity}", _DENIED)
    if not re.fullmatch(r"[a-z0-9.-]+", key.name):
        raise NodeError(f"{key.name!r}, of its group, address and network, is not a valid name")
    address = canonical_address(node.claims.addresses[0])
    _verify_address(address, node, registry)
    if (existing := registry.entries.get(key)) and not (
        is_registered(existing, registry) and belongs_to(existing, node)
    ):
        raise NodeError(f"{key} exists, and {identity} did not register it", _DENIED)
    own: dict[str, Any] = {
        "address": address,
        "labels": template.labels | metadata.labels,
        "network": node.network or template.network,
        "locality": node.locality or template.locality,
        "service_account": identity.service_account,
    }
    annotations = metadata.annotations | {GROUP: group_key.name}
    if node.checks_health:
        annotations[HEALTH_CHECKED] = "true"
    spec = WorkloadEntry(**msgspec.structs.asdict(template) | own)
    return ConfigResource(key, spec, annotations=annotations)


def _verify_address(address: str, node: ProxyNode, registry: Registry) -> None:
    parsed, identity = ip_address(address), node.claims.identity
    if parsed.is_unspecified or parsed.is_multicast or parsed.is_link_local:
        raise NodeError(f"{address} cannot be a workload's address")
    own = registry.entries.get(key_for(node))
    for key, owner in registry.catalog.owners_of(address):
        if key.namespace != identity.namespace and not _was_given(address, key, registry):
            continue
        # Two replicas may each admit a claimant. The older entry keeps the address.
        rival = registry.entries.get(key)
        is_later = own and rival and (rival.created, rival.key) > (own.created, own.key)
        if owner != (identity.namespace, identity.service_account) and not is_later:
            raise NodeError(f"{address} belongs to another identity than {identity}", _DENIED)


def _was_given(address: str, key: Key, registry: Registry) -> bool:
    """Whether the cluster or a registration gave it that address. Anyone can write one down.

    A registered entry has its address in its name, which no later edit can change.
    """
    if key.kind == POD:
        return True
    entry, is_named = registry.entries.get(key), f"-{_in_a_name(address)}-" in f"{key.name}-"
    return bool(entry and is_named and is_registered(entry, registry))


def _in_a_name(address: str) -> str:
    return address.replace(":", "-")
