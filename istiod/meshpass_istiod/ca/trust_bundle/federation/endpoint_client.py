"""Fetches a bundle from a SPIFFE bundle endpoint, in the profile https_web or https_spiffe."""

import asyncio
import ssl
from collections.abc import Sequence
from urllib.parse import urlsplit

from meshpass._internal import pem
from meshpass._internal.addresses import is_loopback
from meshpass._internal.certificates import spiffe_uri_of, verify_is_leaf
from meshpass._internal.credential import Certificates
from meshpass._internal.errors import MeshpassError
from meshpass._internal.tls import verified_chain
from meshpass_istiod.authn.fetcher import Fetcher
from meshpass_istiod.authn.urls import LOOPBACK, Network
from meshpass_istiod.config.mesh.ca_certificates import CertificateData
from meshpass_istiod.config.mesh.spiffe_bundle import SpiffeBundle


async def fetch_bundle(
    entry: CertificateData, endpoint_roots: Certificates, allowed: Sequence[Network]
) -> SpiffeBundle:
    """`endpoint_roots` are those of the trust domain of the entry's `endpointSpiffeId`."""
    url, tls = entry.spiffe_bundle_url, None
    if entry.endpoint_spiffe_id:
        if not endpoint_roots:
            raise MeshpassError(
                f"there is no root of {entry.endpoint_domain} to verify {url} with",
                "Give its current root as pem in caCertificates.",
            )
        tls = _expecting(entry.endpoint_spiffe_id, endpoint_roots)
    # The operator may name this host. Another's redirect may not lead to it.
    if is_loopback(urlsplit(url).hostname or ""):
        allowed = (*allowed, *LOOPBACK)
    content = await Fetcher(allowed, tls=tls).get(url)
    return await asyncio.to_thread(SpiffeBundle.parse, content, url)


def _expecting(spiffe_id: str, roots: Certificates) -> ssl.SSLContext:
    """The id is checked in each handshake, so it applies after a redirect too."""

    class Checked(ssl.SSLObject):
        def do_handshake(self) -> None:
            super().do_handshake()
            try:
                verify_is_leaf(leaf := verified_chain(self)[0])
                if (shown := spiffe_uri_of(leaf)) != spiffe_id:
                    raise MeshpassError(f"the server is {shown!r:.300}, not {spiffe_id}")
            except MeshpassError as error:
                raise ssl.SSLCertVerificationError(ssl.SSL_ERROR_SSL, str(error)) from None

    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname = False
    context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
    context.sslobject_class = Checked
    try:
        context.load_verify_locations(cadata=pem.encode(roots).decode())
    except ssl.SSLError as error:
        raise MeshpassError(f"the roots for {spiffe_id} cannot be used: {error}") from None
    return context
