"""Chooses the connections to try on a mesh, and finds what Envoy would do with each."""

from ipaddress import ip_address, ip_network

from tests.golden.render import mappings_in

STRANGER, OTHER_PORT, OTHER_HOST = "203.0.113.1", 7, "other.test"
# What each kind of caller shows to Envoy's inspectors: whether it has TLS, and its ALPN.
CALLERS = {
    "silent": (False, ()),  # it waits for the server to speak
    "tcp": (False, ()),
    "http": (False, ("http/1.1",)),
    "tls": (True, ("h2",)),
    "mesh-tcp": (True, ("istio",)),
    "mesh-http": (True, ("istio-http/1.1", "istio")),
}
_ALLOTTED = ip_network("240.0.0.0/4"), ip_network("2001:2::/48")


def is_grpc(proxy):
    return proxy.get("metadata", {}).get("GENERATOR") == "grpc"


def is_allotted(address):
    return any(ip_address(address) in network for network in _ALLOTTED)


def _values(objects, *names):
    found = (part[name] for part in mappings_in(objects) for name in names if name in part)
    return [x for value in found for x in (value if isinstance(value, list) else [value])]


def ports_in(objects):
    numbers = _values(objects, "port", "number", "targetPort")
    numbers += [int(port) for ports in _values(objects, "portLevelMtls") for port in ports]
    return sorted({OTHER_PORT, *(item for item in numbers if isinstance(item, int))})


def hosts_in(objects):
    hosts = {x.rpartition("/")[2].replace("*.", "a.") for x in _values(objects, "hosts")}
    for item in objects:
        if item["kind"] == "Service":
            name = "{name}.{namespace}".format(**item["metadata"])
            whole = f"{name}.svc.cluster.local"
            hosts |= {item["metadata"]["name"], name, whole, f"{whole}."}
        if item["kind"] == "Pod" and "subdomain" in item["spec"]:
            name = "{hostname}.{subdomain}".format(**item["spec"])
            hosts |= {name, f"{name}.{item['metadata']['namespace']}.svc.cluster.local"}
    return sorted(hosts - {"*"} | {OTHER_HOST})


def destinations_in(objects):
    """Each service's own addresses and ports, and a stranger's address on every port."""
    found = [(STRANGER, port) for port in ports_in(objects)]
    for item in objects:
        spec = item.get("spec", {})
        addresses = _values(spec, "clusterIP", "clusterIPs", "addresses")
        if "None" in addresses:
            addresses = _members_of(item, objects)
        for address in dict.fromkeys(addresses):
            first = str(ip_network(address)[0])
            found += [(first, port.get("port") or port["number"]) for port in spec["ports"]]
    return found


def _members_of(service, objects):
    """A caller of a headless Service dials the workloads that it selects."""
    return [
        item["status"]["podIP"] if item["kind"] == "Pod" else item["spec"]["address"]
        for item in objects
        if item["kind"] in ("Pod", "WorkloadEntry")
        and service["spec"]["selector"].items()
        <= item["spec"].get("labels", item["metadata"].get("labels", {})).items()
    ]


def listener_for(listeners, direction, address, port):
    bound = {
        (socket["address"], socket.get("port_value")): listener
        for listener in listeners.values()
        if listener.get("traffic_direction") == direction
        for part in (listener, *listener.get("additional_addresses", ()))
        if (socket := part["address"].get("socket_address"))
    }
    anywhere = "::" if ":" in address else "0.0.0.0"
    captured = 15006 if direction == "INBOUND" else 15001
    places = (address, port), (anywhere, port), (anywhere, captured), ("127.0.0.1", port)
    return next((bound[place] for place in places if place in bound), None)


def inspectors_on(listener, port):
    return {
        item["typed_config"]["@type"].rpartition(".")[2]
        for item in listener.get("listener_filters", ())
        if not _covers(item.get("filter_disabled", {}), port)
    } - {"OriginalDst"}


def _covers(rule, port):
    if ports := rule.get("destination_port_range"):
        return ports.get("start", 0) <= port < ports["end"]
    if "not_match" in rule:
        return not _covers(rule["not_match"], port)
    return any(_covers(item, port) for item in rule.get("or_match", {}).get("rules", ()))


def chain_for(listener, address, port, caller, server_name):
    """Envoy narrows the chains by one criterion after another, and never goes back."""
    has_tls, alpn = CALLERS[caller]
    inspectors = inspectors_on(listener, port)
    if ("TlsInspector" if has_tls else "HttpInspector") not in inspectors:
        has_tls, alpn = False, ()
    chains = listener.get("filter_chains", [])
    ranges = [x for chain in chains for x in _criterion(chain, "prefix_ranges")]
    ranges = [x for x in ranges if ip_address(address) in _network(x)]
    for name, best_first in {
        "destination_port": [port],
        "prefix_ranges": sorted(ranges, key=lambda item: -_network(item).prefixlen),
        "server_names": names_over(server_name) if has_tls else [],
        "transport_protocol": ["tls" if has_tls else "raw_buffer"],
        "application_protocols": alpn,
    }.items():
        matching = ([x for x in chains if value in _criterion(x, name)] for value in best_first)
        chains = next(filter(None, matching), [x for x in chains if not _criterion(x, name)])
    return chains[0] if chains else listener.get("default_filter_chain")


def _network(cidr):
    return ip_network((cidr["address_prefix"], cidr.get("prefix_len", 0)), strict=False)


def _criterion(chain, name):
    value = chain.get("filter_chain_match", {}).get(name, [])
    return value if isinstance(value, list) else [value]


def names_over(host):
    labels = host.split(".")
    return [host, *(".".join(["*", *labels[start:]]) for start in range(1, len(labels)))]


def virtual_host_for(table, host):
    by_domain = {x: item for item in table.get("virtual_hosts", ()) for x in item["domains"]}
    return next((by_domain[x] for x in (*names_over(host), "*") if x in by_domain), {})
