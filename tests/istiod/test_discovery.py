import grpc
import pytest
from envoy.config.cluster.v3.cluster_pb2 import Cluster
from envoy.config.endpoint.v3.endpoint_pb2 import ClusterLoadAssignment

from meshpass._internal.xds.type_urls import CLUSTER, ENDPOINTS, LISTENER, ROUTES
from meshpass._internal.xds.variants import DELTA, VARIANTS
from tests.istiod.calls import bearer, sign
from tests.support import manifests, pki, xds
from tests.support.programs import save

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
        assert [body.type_url for body in xds.bodies(stream.receive())] == [type_url]


@each_variant
def test_a_rejection_is_logged_and_only_an_edit_is_sent_after_it(world, server, variant):
    stream = ads(world, server, variant)
    stream.subscribe(CLUSTER)
    assert [cluster.name for cluster in xds.unpack(stream.receive(), Cluster)] == [API]
    stream.subscribe(ENDPOINTS, API)
    rejected = stream.receive(ack=False)

    stream.answer(rejected, f"no\n{variant.name}")
    server.wait_for_log(rf"web.shop rejected .*: no\\n{variant.name}")
    apply(server, port_in(rejected) + 1)

    assert port_in(stream.receive()) == port_in(rejected) + 1


def test_a_delta_client_that_reconnects_to_another_server_is_resent_nothing(world, server):
    first = ads(world, server, DELTA)
    first.subscribe(CLUSTER)
    held = {resource.name: resource.version for resource in first.receive().resources}
    other = world.istiod(f"--configDir={server.config}").start().ready()

    second = ads(world, other, DELTA)
    second.subscribe(CLUSTER, initial_resource_versions=held | {"gone": "1"})
    response = second.receive()

    assert list(held) == [API]
    assert (list(response.resources), response.removed_resources) == ([], ["gone"])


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
