"""A Sidecar's `ingress.tls`, through a real Envoy."""

import pytest

from meshpass_istiod.config.conversion import InvalidError
from tests.istiod.credentials.test_credentials import ANN, BOB, CLIENTS, pair
from tests.istiod.translate.gateways.edge import CLIENT_CA, https
from tests.support import manifests, pki
from tests.support.ports import free_port
from tests.support.programs import save
from tests.support.views import config_of
from tests.support.web import fetch

CALLERS = {
    "nobody": None,
    "ann": ANN,
    "bob": BOB,
    "stranger": pki.Authority().leaf("spiffe://clients/ann"),
    "as-web": CLIENT_CA.leaf(pki.WEB),
    "as-shop": CLIENT_CA.leaf("spiffe://clients/ns/shop/sa/web"),
}


def test_it_ends_tls_and_weakens_neither_strict_nor_a_policy(world):
    istiod, application, folder = world.istiod(), world.application(), world.new_folder("mounted")
    for name, content in (pair("api.example") | {"ca.crt": CLIENTS}).items():
        save(folder / name, content)
    simple = {"mode": "SIMPLE", "serverCertificate": f"{folder}/tls.crt"}
    simple["privateKey"] = f"{folder}/tls.key"
    mutual = simple | {"mode": "MUTUAL", "caCertificates": f"{folder}/ca.crt"}
    kinds = {
        "simple": ("HTTPS", simple, "DISABLE"),
        "mutual": ("HTTPS", mutual, "DISABLE"),
        "tcp": ("TLS", mutual, "DISABLE"),
        "permissive": ("HTTPS", mutual, "PERMISSIVE"),
        "strict": ("HTTPS", simple, "STRICT"),
    }
    ports = {name: free_port() for name in kinds}
    ingress = [
        manifests.ingress(ports[name], application.port, protocol) | {"tls": tls}
        for name, (protocol, tls, _) in kinds.items()
    ]
    modes = {str(ports[name]): {"mode": mode} for name, (*_, mode) in kinds.items()}
    sources = [{"principals": ["clients/ann"]}, {"namespaces": ["shop"]}]
    rules = [{"from": [{"source": source} for source in sources]}]
    rules.append({"to": [{"operation": {"ports": [str(ports[x]) for x in ("simple", "strict")]}}]})
    istiod.apply(
        manifests.sidecar("api", ingress=ingress),
        manifests.mtls("STRICT", selector={"matchLabels": {"app": "api"}}, portLevelMtls=modes),
        manifests.manifest("AuthorizationPolicy", "callers", rules=rules),
    )
    istiod.start().ready()
    labels = '{"app": "api"}'
    agent = world.agent(istiod, account="api", envoy=True, ISTIO_METAJSON_LABELS=labels)
    agent.start().ready()

    def admitted(port):
        replies = {name: https(port, "api.example", client=x) for name, x in CALLERS.items()}
        return {name for name, reply in replies.items() if reply.status == 200}

    assert {name: admitted(port) for name, port in ports.items()} == {
        "simple": set(CALLERS),
        "mutual": {"ann"},
        "tcp": {"ann"},
        "permissive": {"ann"},
        "strict": set(),
    }
    assert {fetch(port).status for port in ports.values()} == {0}
    istiod.wait_for_log(f"ingress port {ports['strict']} has tls.*only the mesh's mTLS")


FILES = {"mode": "SIMPLE", "serverCertificate": "/crt.pem", "privateKey": "/key.pem"}


@pytest.mark.parametrize(
    ("protocol", "tls", "problem"),
    [
        ("HTTP", FILES, "HTTPS or TLS"),
        ("TLS", {}, "expected the mode"),
        ("TLS", {"mode": "ISTIO_MUTUAL"}, "expected the mode"),
        ("HTTPS", {"mode": "SIMPLE", "credentialName": "a"}, "cannot name a Secret"),
        ("HTTPS", FILES | {"httpsRedirect": True}, "only for a Gateway"),
    ],
)
def test_what_it_cannot_do_is_invalid(protocol, tls, problem):
    ingress = manifests.ingress(8443, 8080, protocol) | {"tls": tls}

    with pytest.raises(InvalidError, match=problem):
        config_of(manifests.sidecar("api", ingress=[ingress]))
