"""Pods whose traffic iptables sends through our sidecars, with Istio's control plane."""

import json

import pytest

from tests.support import manifests, pki
from tests.support.namespaces import Network
from tests.support.programs import BIN
from tests.support.upstream import UpstreamIstiod, needs_upstream
from tests.support.web import Application, fetch

pytestmark = [pytest.mark.system, needs_upstream]


def test_a_name_resolves_and_a_request_is_secured_with_no_help_from_the_application(world):
    network = world.keep(Network())
    web, api = network.pod(ipv6=False), network.pod(ipv6=False)
    istiod = world.keep(
        network.hub.call(UpstreamIstiod, world.new_folder("istiod"), network.hub.ipv4)
    )
    istiod.command[:0] = network.hub.prefix()
    istiod.apply(
        manifests.service("api", 80, addresses=["10.99.0.1"]),
        manifests.workload("api", 8080, address=api.ipv4),
        manifests.mtls("STRICT"),
    )
    istiod.start().ready(network.hub.open_socket)
    application = world.keep(api.call(Application, "api", "0.0.0.0", 8080))
    probes = {"/app-health/api/readyz": {"httpGet": {"path": "/ready", "port": 8080}}}
    for pod, account in ((web, "web"), (api, "api")):
        agent = world.agent(
            istiod,
            account=account,
            envoy=True,
            INSTANCE_IP=pod.ipv4,
            ISTIO_META_INTERCEPTION_MODE="REDIRECT",
            ISTIO_META_DNS_CAPTURE="true",
            ISTIO_KUBE_APP_PROBERS=json.dumps(probes),
            MESHPASS_STATUS_HOST=None,
            KUBERNETES_SERVICE_HOST=network.hub.ipv4,
        )
        status = agent.proxy_config["statusPort"]
        flags = f"-p 15001 -z 15006 -u 1337 -m REDIRECT -i * -b * -d {status} --redirect-dns"
        pod.run(BIN / "meshpass-agent", "istio-iptables", *flags.split())
        agent.command[:0] = pod.prefix(uid=1337)
        agent.start()
        pod.call(agent.ready)

    reply = web.run("curl", "-sS", "http://api.shop.mesh/").stdout

    assert json.loads(reply)["headers"]["x-forwarded-client-cert"].endswith(f"URI={pki.WEB}")
    assert network.hub.call(lambda: fetch(8080, address=api.ipv4)).status == 0
    probe = network.hub.call(lambda: fetch(status, "/app-health/api/readyz", address=api.ipv4))
    assert (probe.status, application.requests[-1]["path"]) == (200, "/ready")
