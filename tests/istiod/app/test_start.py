import json
import socket
from functools import partial

import pytest

from meshpass._internal.compatibility import Status, names
from meshpass._internal.errors import MeshpassError
from meshpass_istiod.config.mesh.settings import parse_mesh_config
from tests.support import pki
from tests.support.calls import sign
from tests.support.namespaces import Network
from tests.support.programs import save
from tests.support.web import fetch

pytestmark = pytest.mark.cold_start


@pytest.mark.parametrize(
    ("flag", "reason"),
    [
        ("--nonsense", "unrecognized arguments: --nonsense"),
        ("--httpAddr=8080", "--httpAddr: '8080': expected host:port"),
        ("--state-dir=", "--state-dir: the path is empty"),
        ("--state-dir=output.log/state", "Check --state-dir"),
        ("--configDir=absent", "fix --configDir"),
        ("--meshConfig=absent", "cannot read absent"),
        ("--log_output_level=loud", "unknown level 'loud'"),
    ],
)
def test_a_bad_flag_is_one_message_and_makes_no_root(world, flag, reason):
    istiod = world.istiod(flag)
    (istiod.folder / "output.log").touch()

    assert reason in istiod.refusal()
    assert not istiod.state.exists()


def test_a_port_in_use_is_one_message_and_makes_no_root(world):
    istiod = world.istiod()

    with socket.create_server(("127.0.0.1", istiod.http_port)):
        message = istiod.refusal()

    assert f"port {istiod.http_port} is already in use" in message
    assert "--httpAddr" in message
    assert not istiod.state.exists()


def test_the_default_mesh_file_sets_the_trust_domain_and_sigterm_stops_cleanly(world):
    istiod = world.istiod()
    save(istiod.folder / "etc/istio/config/mesh", "\ufefftrust_domain: example.org\r\nother: 1\r\n")
    istiod.start().ready()

    assert pki.uri_of(sign(istiod)[0]) == "spiffe://example.org/ns/shop/sa/web"
    assert "other is not supported" in istiod.log
    istiod.stop()
    assert istiod.exit_status() == 0


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("TrustDomain: example.org", "TrustDomain is misspelled"),
        ("defaultConfig: {trustDomain: example.org}", "trustDomain is under defaultConfig"),
        ("trustDomain: spiffe://example.org", "expected a trust domain"),
        ("", "is empty"),
        ("outboundTraficPolicy: {mode: REGISTRY_ONLY}", "Write outboundTrafficPolicy so"),
        ("outbound-traffic-policy: {mode: REGISTRY_ONLY}", "Write outboundTrafficPolicy so"),
        ("outboundTrafficPolicy.mode: REGISTRY_ONLY", "Write outboundTrafficPolicy so"),
        ("outboundTrafficPolicy: {mod: REGISTRY_ONLY}", "outboundTrafficPolicy.mod: unknown"),
        ("outboundTrafficPolicy:\nmode: REGISTRY_ONLY", "mode is no mesh setting"),
        ("egress: {mode: REGISTRY_ONLY}", "egress is no mesh setting"),
        ("defaultConfig: {outbound_traffic_policy: {}}", "is under defaultConfig"),
        ("tcpKeepalive: {outboundTrafficPolicy: {mode: REGISTRY_ONLY}}", "is under tcpKeepalive"),
        ("defaultConfig: {tracing: {meshMTLS: {}}}", "meshMTLS is under defaultConfig"),
        ("extensionProviders: [{name: a, tlsDefaults: {}}]", "is under extensionProviders"),
        ("config: |\n  outboundTrafficPolicy: {mode: REGISTRY_ONLY}", "is under config"),
        ("discoverySelector: [{matchLabels: {a: b}}]", "Write discoverySelectors so"),
        ("meshMtls: {minProtocolVersion: TLSV1_3}", "Write meshMTLS so"),
        ("meshMTLS: {minProtocolVersion: TLSv1.3}", "meshMTLS.minProtocolVersion"),
        ("tlsDefaults: {ecdhCurves: [P-255]}", "'P-255' is none of"),
        ("tlsDefaults: {cipherSuites: [RC4]}", "Envoy has no suite 'RC4'"),
        ("proxyHeaders: {forwardedClientCert: SANITIZE}", "proxyHeaders is no mesh setting"),
        ("defaultConfig: {proxyHeader: {}}", "Write proxyHeaders"),
        ("defaultConfig: {forwardedClientCert: SANITIZE}", "under proxyHeaders"),
        ("defaultConfig: {proxyHeaders: {forwardClientCert: SANITIZE}}", "unknown field"),
        ("configSources: [{address: 'xds://a:1'}]", "configSources is not supported"),
        ("meshConfig: {trustDomain: example.org}", "meshConfig wraps the mesh's settings"),
        ("{kind: ConfigMap, data: {mesh: 'trustDomain: a'}}", "in a ConfigMap's data.mesh"),
        ("{kind: IstioOperator, spec: {meshConfig: {}}}", "IstioOperator's spec.meshConfig"),
        ("{kind: List, items: []}", "is a Kubernetes object"),
        ("trustDomain=example.org", "must be one YAML mapping"),
    ],
)
def test_a_mistyped_mesh_file_is_refused(text, reason):
    with pytest.raises(MeshpassError, match=reason):
        parse_mesh_config(text, "mesh")


def test_no_field_of_istios_is_taken_for_a_misspelling():
    defaults = [name for name in names("agent", "ProxyConfig") if "." not in name]
    listed = names("resources", "fields", "MeshConfig").values()
    others = [x.name for x in listed if x.status is Status.UNSUPPORTED and not x.is_refused]
    fields = dict.fromkeys(others, "x") | {"defaultConfig": {name: {} for name in defaults}}
    fields["defaultConfig"]["discoveryAddress"] = "istiod.example:15012"

    _, warnings = parse_mesh_config(json.dumps(fields), "mesh")

    assert len(warnings) == len(others)


def test_a_wrapped_mesh_file_stops_istiod_and_the_agent(world, fake):
    istiod, agent = world.istiod(), world.agent(fake)
    for program in (istiod, agent):
        wrapped = "meshConfig:\n  outboundTrafficPolicy: {mode: REGISTRY_ONLY}\n"
        save(program.folder / "etc/istio/config/mesh", wrapped)

        assert "etc/istio/config/mesh: meshConfig wraps" in program.refusal()


def test_a_misspelled_restriction_stops_the_agent(world, fake):
    agent = world.agent(fake)
    agent.proxy_config["proxyHeader"] = {"forwardedClientCert": "SANITIZE"}

    assert "PROXY_CONFIG: proxyHeader is misspelled" in agent.refusal()


@pytest.mark.system
@pytest.mark.parametrize("is_in_pod", [False, True])
def test_other_hosts_reach_the_metrics_only_in_a_pod(world, is_in_pod):
    network = world.keep(Network())
    host, neighbour = network.pod(), network.pod()
    istiod = world.istiod(KUBERNETES_SERVICE_HOST="127.0.0.1" if is_in_pod else None)
    defaults = [word for word in istiod.command if not str(word).startswith(("--http", "--mon"))]
    istiod.command = [*host.prefix(), *defaults]
    istiod.start().until(lambda: host.call(fetch, 15014, "/ready").status == 200)

    for port in (8080, 15014):
        assert host.call(fetch, port, "/metrics").status == 200
        reply = neighbour.call(partial(fetch, port, "/metrics", address=host.ipv4))
        assert reply.status == (200 if is_in_pod else 0)
