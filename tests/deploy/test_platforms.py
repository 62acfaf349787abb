"""GKE's version and EKS's CA. tests/kubernetes runs the chart on the other platforms."""

import asyncio
import json
import ssl
from datetime import UTC, datetime, timedelta

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes

from meshpass._internal.errors import MeshpassError
from meshpass_istiod.authn import fetcher
from meshpass_istiod.authn.urls import LOOPBACK
from meshpass_istiod.kube.api import Api
from meshpass_istiod.kube.connection import ApiConnection
from meshpass_istiod.kube.kubeconfig import load_context
from tests.support import chart, pki
from tests.support.cluster import Cluster

pytestmark = pytest.mark.system


@pytest.mark.parametrize(("version", "port"), [("1.33.5-gke.1080000", 10250), ("1.33.5", 15017)])
def test_the_webhooks_port_is_one_that_gkes_firewall_allows(version, port):
    text = chart.output_of("helm", "template", chart.CHART, f"--kube-version=v{version}")

    assert f"--httpsAddr=:{port}\n" in text
    assert f"{{name: https-webhooks, containerPort: {port}}}" in text


def without_key_identifiers():
    """Returns a server's certificate, from a CA like those that EKS made before Kubernetes 1.17."""
    ca_key, key, now = pki.new_key(), pki.new_key(), datetime.now(UTC)
    issuer = x509.Name.from_rfc4514_string("CN=kubernetes")

    def sign(subject, of, extension):
        dates = now - timedelta(1), now + timedelta(1)
        builder = x509.CertificateBuilder(issuer, subject, of.public_key(), 1 + (of is key), *dates)
        return builder.add_extension(extension, of is ca_key).sign(ca_key, hashes.SHA256())

    names = x509.SubjectAlternativeName([x509.DNSName("localhost")])
    leaf = sign(x509.Name.from_rfc4514_string("CN=kube-apiserver"), key, names)
    return pki.Leaf(key, [leaf], sign(issuer, ca_key, x509.BasicConstraints(True, None)))


def test_a_ca_with_no_key_identifiers_is_trusted_under_the_defaults_of_python_3_13(
    world, monkeypatch
):
    def strict(*arguments, usual=ssl.create_default_context, **options):
        context = usual(*arguments, **options)
        context.verify_flags |= ssl.VERIFY_X509_STRICT
        return context

    files = without_key_identifiers().write(world.new_folder("eks"))
    cluster = Cluster(world, f"--tls-sni-cert-key={files}/cert-chain.pem,{files}/key.pem")
    url, root = f"https://localhost:{cluster.port}", files / "root-cert.pem"
    config = json.loads(cluster.kubeconfig.read_text())
    entry = config["clusters"][0]["cluster"] = {"server": url, "certificate-authority": str(root)}
    monkeypatch.setattr(ssl, "create_default_context", strict)
    monkeypatch.setenv("SSL_CERT_FILE", str(root))
    monkeypatch.setattr(fetcher, "_system_trust", fetcher._system_trust.__wrapped__)

    def context():
        (files / "kubeconfig").write_text(json.dumps(config))
        return load_context(files / "kubeconfig", None)

    async def versions():
        api = Api(context())
        try:
            fetched = await fetcher.Fetcher(LOOPBACK).get_object(f"{url}/version")
            return await api.call("GET", "/version"), fetched
        finally:
            await api.close()

    with pytest.raises(MeshpassError, match="Missing Authority Key Identifier"):
        asyncio.run(fetcher.Fetcher(LOOPBACK, tls=strict()).get(f"{url}/version"))
    of_the_client, fetched = asyncio.run(versions())
    assert of_the_client["gitVersion"] == fetched["gitVersion"]
    entry["proxy-url"] = url
    assert not ApiConnection(context())._proxy().ssl_context.verify_flags & ssl.VERIFY_X509_STRICT
