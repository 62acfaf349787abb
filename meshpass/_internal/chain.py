"""Asks OpenSSL whether a peer would accept a chain, by a handshake in memory.

`cryptography`'s verifier holds to the web's profile, and so refuses private CAs that Envoy takes:
version 1 roots, Ed25519 issuers, and constraints that are not marked critical.
"""

import contextlib
import ssl

from meshpass._internal import pem
from meshpass._internal.credential import Certificates, KeyPair
from meshpass._internal.errors import MeshpassError
from meshpass._internal.tls import load_key_pair, verified_chain

NO_CHECK_TIME = ssl.VerifyFlags(0x200000)  # dates go by the injected clock
_ANY_STRENGTH = "DEFAULT:@SECLEVEL=0"  # as Envoy's TLS library, which has no levels
_ROUND_TRIPS = 4


def verified_path(pair: KeyPair, roots: Certificates, *, as_client: bool = False) -> Certificates:
    """The path from the leaf to one of `roots`, when a server shows it, or else a client."""
    try:
        holder = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        holder.set_ciphers(_ANY_STRENGTH)
        load_key_pair(holder, pem.encode(pair.chain), pem.encode_key(pair.key))
        peer = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        peer.set_ciphers(_ANY_STRENGTH)
        peer.check_hostname = False
        peer.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN | NO_CHECK_TIME
        peer.load_verify_locations(cadata=pem.encode(roots).decode())
        if not as_client:
            return verified_chain(_shake_hands(peer, holder))
        # Each end shows the chain, and only the server verifies it.
        load_key_pair(peer, pem.encode(pair.chain), pem.encode_key(pair.key))
        peer.verify_mode, holder.verify_mode = ssl.CERT_NONE, ssl.CERT_REQUIRED
        holder.verify_flags = peer.verify_flags
        holder.load_verify_locations(cadata=pem.encode(roots).decode())
        return verified_chain(_shake_hands(peer, holder, at_server=True))
    except ssl.SSLCertVerificationError as error:
        raise MeshpassError(f"it does not chain to its roots: {error.verify_message}") from None
    except ssl.SSLError as error:
        raise MeshpassError(f"it cannot be used for TLS: {error.reason}") from None


def _shake_hands(
    client_context: ssl.SSLContext, server_context: ssl.SSLContext, *, at_server: bool = False
) -> ssl.SSLObject:
    """Returns one end, once it has finished."""
    to_client, to_server = ssl.MemoryBIO(), ssl.MemoryBIO()
    client = client_context.wrap_bio(to_client, to_server)
    server = server_context.wrap_bio(to_server, to_client, server_side=True)
    for end in (client, server) * _ROUND_TRIPS:
        with contextlib.suppress(ssl.SSLWantReadError):
            end.do_handshake()
            if end.server_side == at_server:
                return end
    raise MeshpassError("it cannot be used for TLS: the handshake does not end")
