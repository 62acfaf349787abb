"""The EnvoyFilters in Istio's samples, unchanged, under our istiod and with real Envoys."""

import yaml

from tests.istiod.translate.gateways import edge
from tests.support import manifests, upstream
from tests.support.namespaces import Network
from tests.support.programs import run
from tests.support.web import Application, fetch

pytestmark = upstream.needs_upstream


def sample_filters():
    texts = (path.read_text() for path in (upstream.FOLDER / "samples").rglob("*.yaml"))
    found = (yaml.safe_load_all(text) for text in texts if "kind: EnvoyFilter" in text)
    return [item for items in found for item in items if item and item["kind"] == "EnvoyFilter"]


def test_each_is_applied(world):
    filters = sample_filters()
    assert filters, f"put Istio's samples folder in {upstream.FOLDER}"
    hub = world.keep(Network()).hub  # one has a host that Envoy looks up in DNS

    def start(program):
        program.command[:0] = hub.prefix()
        hub.call(program.start().ready)

    page = world.keep(hub.call(Application))
    istiod = world.istiod()
    istiod.apply(
        *filters,
        manifests.service("productpage", 8000),
        manifests.workload("productpage", 8000),
        manifests.sidecar("productpage", ingress=[manifests.ingress(8000, page.port)]),
        edge.gateway(edge.server(8080, "HTTP", "*")),
        edge.bound("page", "*", http=[edge.to("productpage")]),
    )
    start(istiod)
    labels = '{"app": "edge", "istio": "ingressgateway"}'
    gateway = edge.gateway_agent(world, istiod, ISTIO_METAJSON_LABELS=labels)
    start(gateway)
    start(world.agent(istiod, account="productpage", envoy=True))

    replies = [hub.call(fetch, 8000, "/productpage") for _ in range(11)]
    assert [reply.status for reply in replies] == [200] * 10 + [429]
    assert replies[-1].headers["x-local-rate-limit"] == "true"
    # The gateway has a descriptor to ask about, and denies as it has no service to ask.
    assert hub.call(fetch, 8080).status == 500
    assert "rate_limit_cluster::" in hub.call(gateway.admin, "/clusters").text
    status = run("meshpass", "status", "--state-dir", istiod.state)
    assert (status.returncode, "EnvoyFilter" in status.stdout) == (0, False), status.stdout
