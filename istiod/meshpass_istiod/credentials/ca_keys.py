"""Tells a CA's key, or istiod's, from a gateway's. A Gateway's writer may name any Secret."""

from contextlib import suppress
from typing import NamedTuple, Self

from cryptography import x509
from cryptography.exceptions import UnsupportedAlgorithm

from meshpass._internal import pem
from meshpass._internal.certificates import UNREADABLE
from meshpass_istiod.ca.keys import jwt_keys
from meshpass_istiod.ca.keys.keys import Keys
from meshpass_istiod.ca.keys.root_secret_format import CACERTS, ORDER_SECRET, ROOT_SECRET
from meshpass_istiod.serving.serving_certificate import MountedCertificate, ServingCertificate

# In istiod's namespace. The last is Istio's name for istiod's own serving certificate.
CA_SECRETS = (ROOT_SECRET, CACERTS, ORDER_SECRET, jwt_keys.PLACE.name, "istiod-tls")


class IstiodKeys(NamedTuple):
    """The CA's and istiod's own keys, which no proxy is given under any name."""

    of_the_ca: frozenset[bytes] = frozenset()  # the public keys
    serving: x509.Certificate | None = None  # if it is mounted, as no other leaves istiod

    @classmethod
    def of(cls, keys: Keys, serving: ServingCertificate) -> Self:
        pair = serving.current() if isinstance(serving, MountedCertificate) else None
        return cls(_public_keys_of(keys), pair.leaf if pair else None)

    def owner_of(self, leaf: x509.Certificate) -> str | None:
        key = pem.public_key_of(leaf)
        if key in self.of_the_ca:
            return "the mesh's CA"
        if not (own := self.serving):
            return None
        # A renewal is in its Secret for a minute or more before the kubelet mounts it.
        is_renewal = bool(hosts := _hosts_of(leaf)) and hosts == _hosts_of(own)
        is_own = is_renewal or key == pem.public_key_of(own)
        return "istiod's serving certificate" if is_own else None


def _public_keys_of(keys: Keys) -> frozenset[bytes]:
    """Returns the keys of the roots and issuers, and any that a rotation brings or retires."""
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
    usages = (x.value for x in certificate.extensions if isinstance(x.value, x509.KeyUsage))
    return any(usage.key_cert_sign for usage in usages) and not _hosts_of(certificate)


def _hosts_of(certificate: x509.Certificate) -> set[x509.GeneralName]:
    with suppress(x509.ExtensionNotFound, *UNREADABLE):
        names = certificate.extensions.get_extension_for_class(x509.SubjectAlternativeName).value
        return {name for name in names if isinstance(name, x509.DNSName | x509.IPAddress)}
    return set()
