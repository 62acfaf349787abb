"""Traffic that no service names is logged too, in a pod whose traffic is captured."""

import pytest

from tests.istiod.translate.telemetry.lab import logged, telemetry, using, with_mesh
from tests.support import manifests
from tests.support.captured import LineServer, converse, in_hub, start_captured
from tests.support.namespaces import Network
from tests.support.web import Application, fetch

pytestmark = pytest.mark.system

QUIET = {"name": "quiet", "envoyFileAccessLog": {"logFormat": {"text": "chosen %PROTOCOL%"}}}


def test_what_passes_through_is_logged(world):
    network = world.keep(Network())
    meshed, plain = network.pod(), network.pod()
    for pod in (meshed, plain):
        world.keep(pod.call(LineServer, "lines", 7000))
        world.keep(pod.call(Application, "site", "0.0.0.0", 80))
    istiod = in_hub(with_mesh(world.istiod(), {"extensionProviders": [QUIET]}), network)
    entries = [using("envoy"), using("quiet", filter={"expression": "request.method == 'GET'"})]
    istiod.apply(manifests.service("other", 80), telemetry(accessLogging=entries))
    network.hub.call(istiod.start().ready)
    agent = start_captured(world.agent(istiod, envoy=True), meshed)
    meshed.call(agent.ready)

    for caller, server in ((meshed, plain), (plain, meshed)):
        assert converse(caller, server.ipv4, 7000) == "lines"
        assert caller.call(lambda server=server: fetch(80, address=server.ipv4)).status == 200

    for server, cluster in ((plain, " PassthroughCluster "), (meshed, " InboundPassthrough")):
        assert logged(agent, '"- - -" 0 ', f'"{server.ipv4}:7000"', cluster)
        assert logged(agent, '"GET / HTTP/1.1" 200 ', f'"{server.ipv4}:80"', cluster)
    assert logged(agent, "chosen HTTP/1.1")
    assert "chosen -" not in agent.log
