"""Meshes of different trust domains, and callers that show any certificate."""

import http.client
import json
import socket
import ssl
import threading
from contextlib import closing, suppress

from cryptography import x509

from meshpass._internal.tls import load_key_pair
from tests.support import pki
from tests.support.ports import free_port
from tests.support.programs import save


class Mesh:
    """An istiod that serves its bundle, with mesh settings that a test can change."""

    def __init__(self, world, domain, *flags, hint="1s", **variables):
        self.world, self.domain, self.port = world, domain, free_port()
        self.url = f"https://127.0.0.1:{self.port}/"
        self.endpoint_id = f"spiffe://{domain}/meshpass/bundle-endpoint"
        self._settings = world.folder / f"{domain}-{self.port}.json"
        self.trust()
        self.istiod = world.istiod(
            f"--meshConfig={self._settings}",
            f"--bundleEndpointAddr=127.0.0.1:{self.port}",
            *flags,
            MESHPASS_BUNDLE_REFRESH_HINT=hint,
            **variables,
        )

    def trust(self, *entries, **settings):
        fields = {"trustDomain": self.domain, "caCertificates": entries, **settings}
        save(self._settings, json.dumps(fields))

    def entry(self):
        """What another mesh needs to follow this one."""
        return {
            "trustDomains": [self.domain],
            "spiffeBundleUrl": self.url,
            "endpointSpiffeId": self.endpoint_id,
            "pem": self.istiod.root_pem.decode(),
        }

    def agent(self, **options):
        return self.world.agent(self.istiod, TRUST_DOMAIN=self.domain, **options)

    def bundle(self):
        status, body = request(self.port)
        return json.loads(body) if status == 200 else None


def fixed(domain, *roots):
    return {"trustDomains": [domain], "pem": pki.pem_of(*roots).decode()}


def showing(leaf, protocol=ssl.PROTOCOL_TLS_CLIENT):
    """A context that verifies nothing itself."""
    context = ssl.SSLContext(protocol)
    context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    if leaf:
        load_key_pair(context, pki.pem_of(*leaf.chain), pki.key_pem(leaf.key))
    return context


def request(port, leaf=None, path="/", name=None, headers=None):
    """Returns the status and the body. The status is 0 if the connection is refused."""
    with closing(http.client.HTTPConnection(name or "127.0.0.1", port)) as link:
        try:
            plain = socket.create_connection(("127.0.0.1", port), 15)
            link.sock = showing(leaf).wrap_socket(plain, server_hostname=name)
            link.request("GET", path, headers=headers or {})
            reply = link.getresponse()
            return reply.status, reply.read()
        except (OSError, http.client.HTTPException):
            return 0, b""


def accepts(context, leaf):
    """Says whether one of our contexts finishes a handshake with a peer that shows `leaf`."""
    is_server = context.protocol == ssl.PROTOCOL_TLS_SERVER
    peer = showing(leaf, ssl.PROTOCOL_TLS_CLIENT if is_server else ssl.PROTOCOL_TLS_SERVER)
    near, far = socket.socketpair()

    def shake_hands():
        with suppress(OSError), peer.wrap_socket(far, server_side=not is_server) as secured:
            secured.recv(1)

    (thread := threading.Thread(target=shake_hands)).start()
    try:
        context.wrap_socket(near, server_side=is_server).close()
    except ssl.SSLError:
        return False
    finally:
        near.close()
        thread.join()
    return True


def with_dns_name(authority, uri, text):
    """A leaf whose DNS name is `text`, even if that is a SPIFFE id."""
    key, usual = pki.new_key(), authority.leaf().certificate
    names = x509.SubjectAlternativeName([x509.UniformResourceIdentifier(uri), x509.DNSName(text)])
    builder = x509.CertificateBuilder(
        usual.issuer,
        usual.subject,
        key.public_key(),
        x509.random_serial_number(),
        usual.not_valid_before_utc,
        usual.not_valid_after_utc,
    )
    usage = usual.extensions.get_extension_for_class(x509.KeyUsage).value
    certificate = (
        builder.add_extension(usage, True)
        .add_extension(names, True)
        .sign(authority.key, usual.signature_hash_algorithm)
    )
    return pki.Leaf(key, [certificate, *authority.intermediates], authority.root)


def roots_in_file(agent, domain):
    path = agent.folder / f"certs/federated-{domain}.pem"
    try:
        return set(pki.certificates_in(path.read_bytes()))
    except FileNotFoundError:
        return set()
