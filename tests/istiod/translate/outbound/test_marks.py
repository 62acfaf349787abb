"""The mark that asks for mutual TLS sits on an endpoint, or on a locality for all of its own."""

import pytest
from envoy.config.endpoint.v3.endpoint_pb2 import ClusterLoadAssignment

from meshpass._internal.xds.type_urls import ENDPOINTS
from tests.istiod.translate.outbound.rules import endpoint, entry
from tests.support import manifests, xds
from tests.support.ports import free_port
from tests.support.web import fetch

# With no account, so that the cluster stays as it is and only its endpoints change.
MARKED = {"labels": {"security.istio.io/tlsMode": "istio"}}


def test_envoy_follows_the_mark_from_locality_to_endpoint_and_back(world):
    """Neither application speaks TLS, so those answer that Envoy reaches in plain text."""
    istiod, port = world.istiod().start().ready(), free_port()
    apps = {name: world.application(name) for name in "ab"}
    for name, app in apps.items():
        app.routes["/"] = lambda _, name=name: (200, name.encode(), {"connection": "close"})
    client = world.agent(istiod, envoy=True).start()

    def answering():
        replies = [fetch(port, headers={"host": "api.mesh"}) for _ in range(20)]
        return {reply.text for reply in replies if reply.status != 503}

    for plain in ("ab", "", "a", "", "ab", "b"):
        members = [
            endpoint(app.port, **({} if name in plain else MARKED)) for name, app in apps.items()
        ]
        sidecar = manifests.sidecar("web", egress=[manifests.egress(port)])
        istiod.apply(entry("api", *members, port=port), sidecar)

        client.until(lambda plain=plain: answering() == set(plain), f"only {plain!r} to answer")


@pytest.mark.parametrize(("minor", "on_locality"), [(38, True), (37, False)])
def test_an_envoy_that_may_not_read_a_localitys_mark_gets_one_on_each_endpoint(
    world, minor, on_locality
):
    istiod = world.istiod()
    istiod.apply(entry("api", endpoint(1, **MARKED), endpoint(2, **MARKED)))
    build = {"version": {"major_number": 1, "minor_number": minor}}
    stream = xds.Stream(
        istiod.start().ready().channel(),
        headers=[("authorization", f"Bearer {istiod.token()}")],
        as_node=xds.node() | {"user_agent_build_version": build},
    )

    world.keep(stream).subscribe(ENDPOINTS, "outbound|80||api.mesh")

    (group,) = xds.unpack(stream.receive(), ClusterLoadAssignment)[0].endpoints
    assert group.HasField("metadata") is on_locality
    assert [item.HasField("metadata") for item in group.lb_endpoints] == [not on_locality] * 2
