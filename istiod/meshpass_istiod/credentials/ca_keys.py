"""Tells a CA's key from a server's. Anyone may write a Gateway, so no name may lead to one."""

from contextlib import suppress

from cryptography import x509
from cryptography.exceptions import UnsupportedAlgorithm

from meshpass._internal import pem
from meshpass_istiod.ca.keys import Keys
from meshpass_istiod.ca.root_secret_format import CACERTS, ROOT_SECRET
from meshpass_istiod.rotation import orders

# In istiod's namespace. The last is Istio's name for istiod's own serving certificate.
CA_SECRETS = (ROOT_SECRET, CACERTS, orders.PLACE.name, "istiod-tls")


def public_keys_of(keys: Keys) -> frozenset[bytes]:
    """Those of the mesh's roots and issuers, with the ones that a rotation brings or retires."""
    certificates = [*keys.roots.value, *keys.mesh_roots.value.retired]
    for issuer in (keys.issuer.value, keys.keyring.value and keys.keyring.value.other):
        certificates += issuer.path if issuer else ()
    found = set()
    for certificate in certificates:
        with suppress(ValueError, UnsupportedAlgorithm):  # no credential can have such a key
            found.add(pem.public_key_of(certificate))
    return frozenset(found)


def is_only_a_ca(certificate: x509.Certificate) -> bool:
    """A self-signed server's certificate often claims to be a CA too, but it names its host."""
    signs_certificates = names_a_host = False
    for extension in certificate.extensions:
        match extension.value:
            case x509.KeyUsage(key_cert_sign=True):
                signs_certificates = True
            case x509.SubjectAlternativeName() as names:
                names_a_host = any(isinstance(x, x509.DNSName | x509.IPAddress) for x in names)
    return signs_certificates and not names_a_host
