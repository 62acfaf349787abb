"""Which metrics a proxy keeps, and what istiod tells it of its peers, with no server."""

import pytest
from msgspec import convert

from meshpass._internal.sidecar.traffic_records import NO_OVERRIDES
from meshpass._internal.sidecar.workload_labels import WorkloadLabels
from meshpass._internal.xds import type_urls
from meshpass._internal.xds.peer_lookup import PeerQuery
from meshpass_istiod.ca.keys.serials import serial_for
from meshpass_istiod.config.conversion import InvalidError
from meshpass_istiod.config.gateway.spec import Topology
from meshpass_istiod.config.resources import Key
from meshpass_istiod.kube.objects import Pod
from meshpass_istiod.model.catalog import Catalog
from meshpass_istiod.model.instances import Instance
from meshpass_istiod.translate.node import ProxyNode
from meshpass_istiod.translate.telemetry.peers import PeerDirectory
from meshpass_istiod.xds.generators.draining.chains import policy_listener
from tests.istiod.translate.gateways import edge
from tests.istiod.translate.telemetry.lab import telemetry, using
from tests.support import manifests
from tests.support.views import config_of, resources_in, view_of

ALL, FLAGS = frozenset(), frozenset({"response_flags"})
OFF, ON = {"disabled": True}, {"disabled": False}
DROP = {"tagOverrides": {"response_flags": {"operation": "REMOVE"}}}
COUNT = {"match": {"metric": "REQUEST_COUNT"}}
NOTHING = (None,) * 4


def overriding(*overrides, providers=(), **where):
    entry = using(*providers, overrides=list(overrides))
    return telemetry(where.get("app", "default"), metrics=[entry], **where)


def view(*objects, app="web", **node):
    return view_of(config_of(*objects), labels={"app": app}, captured=True, **node)


def listeners_of(found):
    return b"".join(item.body.value for item in resources_in(found, type_urls.LISTENER).values())


@pytest.mark.parametrize(
    ("objects", "client", "server"),
    [
        ([], NO_OVERRIDES, NO_OVERRIDES),
        ([overriding(OFF | {"match": {"mode": "SERVER"}})], NO_OVERRIDES, NOTHING),
        ([overriding(OFF, providers=["Prometheus"])], NOTHING, NOTHING),
        ([overriding(OFF, providers=["stackdriver"])], NO_OVERRIDES, NO_OVERRIDES),
        ([overriding(OFF, app="other")], NO_OVERRIDES, NO_OVERRIDES),
        ([overriding(DROP | COUNT)], (FLAGS, ALL, ALL, ALL), (FLAGS, ALL, ALL, ALL)),
        (
            [overriding(OFF, DROP, namespace="istio-system"), overriding(ON | COUNT, app="web")],
            (FLAGS, None, None, None),
            (FLAGS, None, None, None),
        ),
    ],
)
def test_the_narrowest_and_latest_override_wins(objects, client, server):
    found = view(*objects, agent_counts_traffic=True).proxy_options.metrics

    assert (found.client.http, found.server.http) == (client, server)


def test_with_every_metric_off_envoy_logs_nothing():
    assert b"meshpass.connections" in listeners_of(view(agent_counts_traffic=True))
    assert listeners_of(view(overriding(OFF), agent_counts_traffic=True)) == listeners_of(view())


def test_under_another_agent_a_gateway_has_no_stats_logger_and_overrides_are_reported():
    server = edge.gateway(edge.server(8080, "HTTP", "*"))
    gateway = view(server, app="edge", is_gateway=True, counts_requests=True)
    sidecar = view(overriding(OFF), counts_requests=True)

    assert b"http_connection_manager" in listeners_of(gateway)
    assert b"access_loggers.stats" not in listeners_of(gateway)
    assert "has no request metrics" in str(gateway.warnings)
    assert "metrics have no effect" in str(sidecar.warnings)


def test_what_cannot_be_honoured_is_reported_and_a_wrong_name_is_refused():
    tags = {"host": {"value": "request.host"}, "responce_code": {"operation": "REMOVE"}}
    [resource] = config_of(overriding({"tagOverrides": tags}, DROP, providers=["stackdriver"]))

    assert [path[-1] for path in resource.spec.ignored_fields()] == ["host", "responce_code", 0]
    with pytest.raises(InvalidError, match="did you mean REQUEST_SIZE"):
        config_of(overriding({"match": {"metric": "REQUESTS"}}))


def test_no_peer_can_make_anothers_labels_long():
    labels = WorkloadLabels.of_node({"WORKLOAD_NAME": "x" * 10**6}, {"app": "y" * 10**6})

    assert max(map(len, labels)) == 253


@pytest.mark.parametrize("has_proxy_protocol", [False, True])
@pytest.mark.parametrize("mode", ["SIMPLE", "ISTIO_MUTUAL"])
def test_a_gateways_chains_get_no_stats_logger_for_draining(mode, has_proxy_protocol):
    tls = {"credentialName": "site"} if mode == "SIMPLE" else {}
    server = edge.gateway(edge.server(8443, "HTTPS", "*", mode=mode, **tls))
    topology = convert({"proxyProtocol": {}}, Topology) if has_proxy_protocol else None
    gateway = view(server, app="edge", is_gateway=True, topology=topology)
    [listener] = resources_in(gateway, type_urls.LISTENER).values()
    [chain] = policy_listener(listener).chains

    node = ProxyNode(None, captured=False, is_gateway=True, reports_connections=True)
    as_sidecar = chain.is_reported_by(node._replace(is_gateway=False).capabilities)

    assert not chain.is_reported_by(node.capabilities)
    assert as_sidecar == (mode == "ISTIO_MUTUAL" and not has_proxy_protocol)


def pod(address, version, **container):
    owner = {"kind": "ReplicaSet", "name": f"web-{version}-abc", "controller": True}
    labels = {"app": "web", "version": version, "pod-template-hash": "abc"}
    item = {
        "metadata": {"uid": address, "labels": labels, "ownerReferences": [owner]},
        "spec": {"serviceAccountName": "web", "containers": [container]},
        "status": {"podIPs": [{"ip": address}]},
    }
    return Key("Pod", "shop", address), Instance.of_pod("shop", Pod.of(item), "")


def principal(account, domain="cluster.local", namespace="shop"):
    return f"spiffe://{domain}/ns/{namespace}/sa/{account}"


def serial(account, secret="the issuer's"):
    """In these tests a Pod's UID is its address."""
    return f"{serial_for('shop', account, secret.encode()):x}"


WEB, UNNAMED = principal("web"), "unknown shop unknown web"


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        (("", "10.0.0.1", "", WEB, serial("web", "10.0.0.1")), "web-v1 shop v1 web"),
        (("", "10.0.0.2", "", principal("web", "alias.org"), serial("web")), "named shop v2 web"),
        # No service leads to these Pods, so a guess shows no more than an unused address.
        (("", "10.0.0.1", "", WEB), UNNAMED),
        (("", "10.0.0.1", "", WEB, "no number"), UNNAMED),
        (("", "10.0.0.1", "", WEB, serial("web", "")), UNNAMED),
        (("", "10.0.0.1", "", WEB, serial("api")), UNNAMED),
        (("", "10.0.0.2", "", WEB, serial("web", "10.0.0.1")), UNNAMED),
        (("api.shop.mesh", "10.0.0.1", "81", WEB), UNNAMED),
        (("probe.shop.mesh", "10.0.0.1", "80", WEB), UNNAMED),
        (("", "192.0.2.1", "", principal("edge")), "unknown shop unknown edge"),
        # A workload behind a service that the proxy can see needs no proof.
        (("", "10.0.1.3", "", principal("api")), "api-v3 shop v3 api"),
        # A Pod that has gone is not taken for another of its account, nor for its successor.
        (("", "10.0.0.9", "", WEB, serial("web")), UNNAMED),
        (("", "10.0.0.1", "", principal("job")), "unknown shop unknown job"),
        (("", "10.0.0.1", "", principal("web", namespace="x")), "unknown x unknown web"),
        # Neither an address alone nor another trust domain's identity names anyone.
        (("", "10.0.0.1", "", ""), "unknown unknown unknown unknown"),
        (("", "10.0.0.1", "", principal("web", "other.org")), "unknown unknown unknown unknown"),
        (("", "", "", "not an id"), "unknown unknown unknown unknown"),
        # VMs behind NAT, and a proxy with no WorkloadEntry.
        (("", "192.0.2.1", "", principal("api"), serial("api")), "unknown shop unknown api"),
        (("", "192.0.2.1", "", principal("edge"), serial("edge")), "edge shop unknown edge"),
        # Two servers on one host, with mutual TLS and without.
        (("api.shop.mesh", "10.0.1.1", "82", principal("api")), "api-v2 shop v2 api"),
        (("api.shop.mesh", "10.0.1.1", "81", ""), "api-v1 shop v1 api"),
        # A service does not describe an address that is not its own workload's.
        (("api.shop.mesh", "10.0.0.1", "81", ""), "unknown unknown unknown unknown"),
        (("probe.shop.mesh", "10.0.0.1", "80", ""), "unknown unknown unknown unknown"),
    ],
)
def test_a_peer_is_named_only_as_far_as_is_certain(query, expected):
    probe = manifests.service("probe", 80, endpoints=[{"address": "10.0.0.1"}])
    del probe["spec"]["workloadSelector"]
    probe["metadata"]["namespace"], probe["spec"]["subjectAltNames"] = "other", [WEB]
    entries = [
        manifests.workload(
            f"api-v{number}",
            80 + number,
            address="10.0.1.3" if number == 3 else "10.0.1.1",
            labels={"app": "api", "version": f"v{number}"},
            serviceAccount="api",
        )
        for number in (1, 2, 3)
    ]
    catalog = Catalog("cluster.local")
    catalog.put_instance(*pod("10.0.0.1", "v1"))
    named = [{"name": "ISTIO_META_WORKLOAD_NAME", "value": "named"}]
    catalog.put_instance(*pod("10.0.0.2", "v2", env=named))
    catalog.update(config_of(manifests.service("api", 80), probe, *entries))
    services = {item.host: item for item in catalog.services.values()}
    proxies = {("shop", "edge"): [WorkloadLabels.of("edge", "shop", {})]}
    domains = ("cluster.local", "alias.org")
    directory = PeerDirectory(catalog, services, domains, lambda: proxies, [b"the issuer's"])

    name, namespace, _, version, service, _ = directory.answer(PeerQuery(*query)).workload

    assert " ".join((name, namespace, version, service)) == expected
