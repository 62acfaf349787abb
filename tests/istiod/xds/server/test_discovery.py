import grpc
import pytest
from envoy.config.cluster.v3.cluster_pb2 import Cluster
from envoy.config.endpoint.v3.endpoint_pb2 import ClusterLoadAssignment

from meshpass._internal.xds.type_urls import (
    CLUSTER,
    ENDPOINTS,
    LISTENER,
    NAME_TABLE,
    ROUTES,
    WILDCARD,
)
from meshpass._internal.xds.variants import DELTA, VARIANTS
from tests.support import manifests, pki, xds
from tests.support.calls import bearer, sign
from tests.support.ports import free_port
from tests.support.programs import save
from tests.support.web import fetch

API = "outbound|8000||api.shop.mesh"
each_variant = pytest.mark.parametrize("variant", VARIANTS, ids=lambda variant: variant.name)


def ads(world, istiod, variant, **options):
    headers = bearer(istiod.token())
    return world.keep(xds.Stream(istiod.channel(), variant, headers=headers, **options))


def apply(istiod, port):
    web = manifests.sidecar("web", egress=[manifests.egress(8000)])
    records = manifests.workload("api", port), manifests.workload("web", 1)
    istiod.apply(manifests.service("api", 8000), web, *records)


def port_in(response):
    (assignment,) = xds.unpack(response, ClusterLoadAssignment)
    return assignment.endpoints[0].lb_endpoints[0].endpoint.address.socket_address.port_value


@pytest.fixture(scope="module")
def server(shared_world):
    istiod = shared_world.istiod()
    apply(istiod, 9000)
    return istiod.start().ready()


@each_variant
@pytest.mark.parametrize(
    ("node", "code"),
    [
        (xds.node("sidecar~127.0.0.1~web.bank~bank.svc.cluster.local"), "PERMISSION_DENIED"),
        (xds.node("sidecar~127.0.0.1~web.bank~shop.svc", NAMESPACE="shop"), "PERMISSION_DENIED"),
        (xds.node(NAMESPACE="bank"), "PERMISSION_DENIED"),
        (xds.node(SERVICE_ACCOUNT="api"), "PERMISSION_DENIED"),
        (xds.node("web"), "INVALID_ARGUMENT"),
        (xds.node("sidecar~~web.shop~shop.svc"), "INVALID_ARGUMENT"),
        (xds.node(LABELS="app"), "INVALID_ARGUMENT"),
    ],
)
def test_a_node_must_be_readable_and_match_its_caller(world, server, variant, node, code):
    stream = ads(world, server, variant, as_node=node)
    stream.subscribe(CLUSTER)

    with pytest.raises(grpc.RpcError) as caught:
        stream.receive()

    assert caught.value.code().name == code


@each_variant
def test_all_four_types_are_served(world, server, variant):
    stream = ads(world, server, variant)
    for type_url, *names in ([CLUSTER], [ENDPOINTS, API], [LISTENER], [ROUTES, "8000"]):
        stream.subscribe(type_url, *names)
        assert {body.type_url for body in xds.bodies(stream.receive())} == {type_url}


@each_variant
def test_a_rejection_is_logged_and_only_an_edit_is_sent_after_it(world, server, variant):
    stream = ads(world, server, variant)
    stream.subscribe(CLUSTER)
    assert API in [cluster.name for cluster in xds.unpack(stream.receive(), Cluster)]
    stream.subscribe(ENDPOINTS, API)
    rejected = stream.receive(ack=False)

    stream.answer(rejected, f"no\n{variant.name}")
    server.wait_for_log(rf"web.shop rejected .*: no\\n{variant.name}")
    apply(server, port_in(rejected) + 1)

    assert port_in(stream.receive()) == port_in(rejected) + 1


@each_variant
@pytest.mark.parametrize("names", [(), ("unheard-of",)])
def test_the_first_request_of_each_type_is_answered_even_with_nothing(
    world, server, variant, names
):
    stream = ads(world, server, variant)
    for type_url in (CLUSTER, ENDPOINTS, LISTENER, ROUTES, NAME_TABLE, "example.com/Unknown"):
        stream.subscribe(type_url, *names)
        response = stream.receive()
        assert response.type_url == type_url
        assert bool(response.resources) == (type_url in WILDCARD and not names)


@each_variant
def test_a_rejection_shows_in_the_metrics_until_it_is_fixed(world, server, variant):
    def reasons():
        return [name for name in server.metrics() if name.startswith("pilot_xds_eds_reject{")]

    total = 'pilot_total_xds_rejects{type="eds"}'
    before = server.metrics().get(total, 0)
    stream = ads(world, server, variant)
    stream.subscribe(ENDPOINTS, API)
    rejected = stream.receive(ack=False)

    stream.answer(rejected, "too far")
    assert server.until(lambda: any(f'err="{API}: too far"' in name for name in reasons()))
    assert server.metrics()[total] == before + 1

    apply(server, port_in(rejected) + 1)
    assert port_in(stream.receive()) == port_in(rejected) + 1
    assert server.until(lambda: not reasons())


def test_a_delta_client_that_reconnects_to_another_process_is_resent_nothing(world):
    first, second = (world.istiod(PYTHONHASHSEED=seed) for seed in (1, 2))
    objects = [manifests.mtls("STRICT"), manifests.workload("web", 1)]
    for index, name in enumerate(["web", *"abcdef"]):
        host, protocol = f"{name}.shop.mesh", ("HTTP", "TCP", "TLS")[index % 3]
        subsets = [{"name": version, "labels": {"app": name}} for version in ("v1", "v2")]
        route = [{"destination": {"host": host, "subset": "v1"}}]
        headers = {key: {"exact": "1"} for key in "xyz"}
        http = [{"match": [{"headers": headers}], "route": route}]
        objects += [
            manifests.service(name, 8000 + index % 3, protocol, addresses=[f"10.0.0.{index + 1}"]),
            manifests.manifest("DestinationRule", name, host=host, subsets=subsets),
            manifests.manifest("VirtualService", name, hosts=[host], http=http),
        ]
        for zone in range(3):
            place = {"address": f"10.1.{index}.{zone}", "locality": f"eu/{zone}"}
            objects.append(manifests.workload(f"{name}{zone}", 80, labels={"app": name}, **place))
    first.apply(*objects)
    second.apply(*reversed(objects))
    before, after = (ads(world, item.start().ready(), DELTA) for item in (first, second))
    assignments = [f"outbound|8000|{subset}|c.shop.mesh" for subset in ("", "v1")]
    asked = {CLUSTER: [], ENDPOINTS: assignments, LISTENER: [], ROUTES: ["8000"], NAME_TABLE: []}

    for type_url, names in asked.items():
        before.subscribe(type_url, *names)
        held = {resource.name: resource.version for resource in before.receive().resources}
        after.subscribe(type_url, *names, initial_resource_versions=held | {"gone": "1"})
        response = after.receive()

        assert held
        assert not response.resources
        assert response.removed_resources == ([] if names else ["gone"])


@pytest.mark.parametrize("delta", ["true", "false"])
def test_a_changed_cluster_never_stays_warming_in_envoy(world, delta):
    istiod, port = world.istiod(), free_port()

    def expect(account):
        sidecar = manifests.sidecar("web", egress=[manifests.egress(port)])
        record = manifests.workload("api", 9000, serviceAccount=account)
        istiod.apply(manifests.service("api", port), sidecar, record)

    def active_clusters():
        return agent.admin("/config_dump?resource=dynamic_active_clusters").text

    expect("first")
    agent = world.agent(istiod.start().ready(), envoy=True, ISTIO_DELTA_XDS=delta).start().ready()
    fetch(port, headers={"host": "api.shop.mesh"})  # a sidecar on demand loads it now

    expect("second")
    assert agent.until(lambda: "/sa/second" in active_clusters())

    istiod.kill()
    expect("third")
    istiod.start()
    assert agent.until(lambda: "/sa/third" in active_clusters())


def test_unreadable_files_at_start_hold_back_discovery_but_not_the_ca(world):
    istiod = world.istiod()
    save(istiod.config / "empty.yaml", "")
    save(istiod.config / "mesh.yaml", "a: [")
    istiod.start().until(lambda: istiod.readiness().status == 503)

    assert "empty.yaml is empty" in istiod.readiness().text
    assert "mesh.yaml:2: not valid YAML" in istiod.readiness().text
    assert pki.uri_of(sign(istiod)[0]) == pki.WEB
    for variant in VARIANTS:
        stream = ads(world, istiod, variant)
        stream.subscribe(CLUSTER)
        assert stream.ending().code() is grpc.StatusCode.UNAVAILABLE

    (istiod.config / "empty.yaml").unlink()
    apply(istiod, 9000)
    istiod.ready()
