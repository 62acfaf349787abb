"""Whom a real Envoy lets in, as the roots and the CRLs change."""

import socket
import ssl

from cryptography import x509
from envoy.config.listener.v3.listener_pb2 import Listener
from envoy.extensions.filters.network.echo.v3.echo_pb2 import Echo
from envoy.extensions.transport_sockets.tls.v3.tls_pb2 import DownstreamTlsContext

from meshpass._internal.xds.type_urls import CLUSTER, LISTENER
from tests.agent.identity.test_trust_bundle import send_bundle
from tests.support import pki
from tests.support.ports import free_port
from tests.support.programs import save
from tests.support.waiting import PATIENCE
from tests.support.web import traffic
from tests.support.world import Pair


def test_a_revoked_caller_is_refused_until_it_has_a_new_certificate(world, istiod, fake):
    issued = {}

    def sign(request, _):
        name = pki.uri_of(x509.load_pem_x509_csr(request.csr.encode()))
        reply = fake.authority.reply_to(request.csr, name)
        (issued[name],) = pki.certificates_in(reply[0])
        return reply

    fake.sign = sign
    save(root := world.folder / "ca.pem", fake.root_pem)
    own_ca = {"CA_ADDR": fake.address, "CA_ROOT_CA": root, "PROXY_CONFIG_XDS_AGENT": "false"}
    pair = Pair(world, istiod, "TCP", **own_ca).start()

    save(pair.server.folder / "crl/ca-crl.pem", pki.pem_of(fake.authority.crl(issued[pki.WEB])))

    pair.server.until(lambda: pair.call().status == 0, "the refusal")
    pair.client.stop()
    pair.client.start().until(lambda: pair.call().status == 200, "the new certificate to pass")


def echo_listener(port):
    """Echoes a caller that ROOTCA vouches for."""
    server = {"envoy_grpc": {"cluster_name": "sds-grpc"}}
    source = {"api_config_source": {"api_type": "GRPC", "grpc_services": [server]}}
    secrets = {
        "tls_certificate_sds_secret_configs": [{"name": "default", "sds_config": source}],
        "validation_context_sds_secret_config": {"name": "ROOTCA", "sds_config": source},
    }
    address = {"socket_address": {"address": "127.0.0.1", "port_value": port}}
    listener = Listener(name="echo", address=address)
    chain = listener.filter_chains.add(transport_socket={"name": "tls"})
    chain.transport_socket.typed_config.Pack(
        DownstreamTlsContext(common_tls_context=secrets, require_client_certificate={"value": True})
    )
    chain.filters.add(name="echo").typed_config.Pack(Echo())
    return listener


def caller(folder, authority, port):
    authority.leaf().write(folder)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    context.load_cert_chain(folder / "cert-chain.pem", folder / "key.pem")

    def is_let_in():
        try:
            with context.wrap_socket(
                socket.create_connection(("127.0.0.1", port), PATIENCE)
            ) as tls:
                tls.sendall(b"hello")
                return tls.recv(5) == b"hello"
        except OSError:
            return False

    return is_let_in


def test_a_root_comes_and_goes_with_the_bundle_and_other_traffic_never_fails(world, fake):
    agent, port, foreign = world.agent(fake, envoy=True).start(), free_port(), pki.Authority()
    member = caller(world.folder / "member", fake.authority, port)
    guest = caller(world.folder / "guest", foreign, port)
    stream, roots = fake.stream(), fake.root_stream()
    stream.respond(CLUSTER)
    stream.receive(LISTENER)
    stream.respond(LISTENER, {"echo": echo_listener(port)})
    agent.until(member)

    with traffic(member) as results:
        assert not guest()
        for _ in range(3):
            send_bundle(roots, extra=[foreign.root])
            agent.until(guest, "the new root to count")
            send_bundle(roots, extra=[pki.Authority().root])
            agent.until(lambda: not guest(), "the old root to go")

    assert set(results) == {True}
