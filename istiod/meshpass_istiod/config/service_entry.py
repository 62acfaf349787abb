"""ServiceEntry: a service that is added to the mesh by its hosts and ports."""

from contextlib import suppress
from typing import Any, Literal, Self

import msgspec

from meshpass_istiod.config import budget
from meshpass_istiod.config.common.protocols import protocol_named
from meshpass_istiod.config.conversion import as_list, mappings_in
from meshpass_istiod.config.fields import (
    Labels,
    Model,
    PortNumber,
    is_host_as_written,
    is_ip,
    is_ip_or_network,
    require,
)
from meshpass_istiod.config.suggestions import respelled
from meshpass_istiod.config.widening import covering_hosts, covering_networks
from meshpass_istiod.config.workload_entry import WorkloadEntry

Resolution = Literal["NONE", "STATIC", "DNS", "DNS_ROUND_ROBIN"]

_MOST_PORTS, _MOST_CLUSTERS, _MOST_DESTINATIONS = 1000, 10_000, 20_000
_PORT_FIELDS = ("number", "protocol", "targetPort")


class WorkloadSelector(Model, frozen=True):
    labels: Labels = {}


class ServicePort(Model, frozen=True):
    number: PortNumber
    name: str
    protocol: str = ""
    target_port: PortNumber | None = None

    def __post_init__(self) -> None:
        protocol_named(self.protocol)


class ServiceEntry(Model, frozen=True):
    """Hosts that are added to the mesh, with their ports and how their endpoints are found."""

    hosts: tuple[str, ...]
    addresses: tuple[str, ...] = ()
    ports: tuple[ServicePort, ...] = ()
    location: Literal["MESH_EXTERNAL", "MESH_INTERNAL"] = "MESH_EXTERNAL"
    resolution: Resolution = "NONE"
    endpoints: tuple[WorkloadEntry, ...] = ()
    workload_selector: WorkloadSelector | None = None
    export_to: tuple[str, ...] = ()
    subject_alt_names: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        require(self.hosts, "hosts", "name at least one host")
        self._check_size()
        for host in self.hosts:
            require(
                is_host_as_written(host) and host != "*", "hosts", f"{host!r} is not a DNS name"
            )
        for address in self.addresses:
            require(is_ip_or_network(address), "addresses", f"{address!r} is not an IP or a CIDR")
        require(all(self.subject_alt_names), "subjectAltNames", "a name is empty")
        for attribute in ("number", "name"):
            distinct = {getattr(port, attribute) for port in self.ports}
            require(len(distinct) == len(self.ports), "ports", f"two ports have one {attribute}")
        self._check_endpoints()

    def _check_size(self) -> None:
        budget.require_few(len(self.ports), _MOST_PORTS, "ports", "their number")
        clusters = len(self.hosts) * (len(self.ports) or 1)
        budget.require_few(clusters, _MOST_CLUSTERS, "hosts", "hosts times ports")
        for field, items in (("endpoints", self.endpoints), ("addresses", self.addresses)):
            what = f"hosts times ports times {field}"
            budget.require_few(clusters * len(items), _MOST_DESTINATIONS, field, what)

    def _check_endpoints(self) -> None:
        has_members = self.endpoints or self.workload_selector
        require(
            not (self.endpoints and self.workload_selector),
            "workloadSelector",
            "give this or endpoints, not both",
        )
        require(
            self.resolution != "NONE" or not self.endpoints,
            "resolution",
            "endpoints need STATIC or DNS, and the default is NONE",
        )
        if self.resolution.startswith("DNS") and not has_members:
            require("*" not in "".join(self.hosts), "hosts", "DNS cannot resolve a wildcard")
        port_names = {port.name for port in self.ports}
        for endpoint in self.endpoints:
            for name in endpoint.ports:
                require(name in port_names, "endpoints", f"the service has no port named {name!r}")
            require(
                self.resolution != "STATIC" or is_ip(endpoint.address),
                "endpoints",
                f"{endpoint.address!r} is not an IP address, which STATIC resolution needs",
            )


class ServiceEntryPlaceholder(ServiceEntry, frozen=True):
    """Stands in for an invalid ServiceEntry, and is cut to the limits of a valid one."""

    is_partial: bool = False  # some hosts, ports or addresses did not fit
    # These cover the hosts and addresses that did not fit, and may cover more.
    wider_hosts: tuple[str, ...] = ()
    wider_addresses: tuple[str, ...] = ()

    @classmethod
    def in_place_of(cls, spec: Any) -> Self | None:
        """Replaces an invalid entry whose callers may count on TLS by one with no endpoints.

        Without one, their calls would pass on in plain text, as to any unknown host.
        """
        fields = respelled(spec, cls.__struct_encode_fields__)
        is_internal = fields.get("location") == "MESH_INTERNAL"
        given = (respelled(item, _PORT_FIELDS) for item in mappings_in(fields.get("ports")))
        # Its other ports stay as with no entry, since every namespace's callers may use them.
        closes_all = is_internal or fields.get("subjectAltNames")
        ports = [
            item for item in given if "number" in item and (closes_all or "targetPort" in item)
        ]
        if not (is_internal or ports):
            return None
        closed = {
            "resolution": "STATIC",
            "location": "MESH_INTERNAL" if is_internal else "MESH_EXTERNAL",
            "ports": [
                {"name": f"port-{index}", "number": x["number"], "protocol": x.get("protocol", "")}
                for index, x in enumerate(ports)
            ],
        }
        scope = {name: as_list(fields.get(name)) for name in ("hosts", "addresses", "exportTo")}
        with suppress(msgspec.ValidationError):
            return msgspec.convert(cls._fitting_part(closed | scope), cls)
        return None

    @classmethod
    def _fitting_part(cls, fields: dict[str, Any]) -> dict[str, Any]:
        """At least one address stays, or the entry would take its ports at every address."""
        ports = fields["ports"][:_MOST_PORTS]
        clusters, destinations = (
            most // (len(ports) or 1) for most in (_MOST_CLUSTERS, _MOST_DESTINATIONS)
        )
        addresses = fields["addresses"][:destinations]
        hosts = fields["hosts"][: min(clusters, destinations // (len(addresses) or 1))]
        kept = {"hosts": hosts, "ports": ports, "addresses": addresses}
        is_partial = any(len(items) < len(fields[name]) for name, items in kept.items())
        fitting = fields | kept | {"isPartial": is_partial}
        other_hosts, other_addresses = (fields[x][len(kept[x]) :] for x in ("hosts", "addresses"))
        if hosts and (other_hosts or other_addresses):
            # The addresses need a host to belong to, and each host has one service.
            wider = covering_hosts(other_hosts or [f"*.{hosts[0]}".replace("*.*.", "*.")], clusters)
            wider = [host for host in wider if is_host_as_written(host) and host != "*"]
            most = max(destinations // (len(wider) or 1), 2)
            networks = covering_networks(other_addresses or addresses[:1], most)
            return fitting | {"widerHosts": wider, "widerAddresses": networks}
        return fitting

    @classmethod
    def read_oversized(cls, spec: dict[str, Any]) -> dict[str, Any]:
        """Picks what `in_place_of` needs, with enough of each list to show that it does not fit."""
        listed = (item for item in as_list(spec.get("ports")) if isinstance(item, dict))
        first = sorted(listed, key=lambda item: "targetPort" not in item)
        ports = [
            {name: item[name] for name in _PORT_FIELDS if isinstance(item.get(name), int | str)}
            for item in first[: _MOST_PORTS + 1]
        ]
        return budget.first_items(spec, "hosts", "addresses", "exportTo") | {
            "ports": ports,
            "location": spec.get("location"),
            "subjectAltNames": bool(spec.get("subjectAltNames")),
        }
