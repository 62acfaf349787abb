"""What a CA's reply must be before it replaces the certificate in use."""

from collections.abc import Sequence

from cryptography import x509

from meshpass._internal import pem
from meshpass._internal.certificates import (
    GRANT_OID,
    dns_names_of,
    extension_value,
    is_current,
    name_of,
    spiffe_id_of,
    starts_at,
    verify_readable,
)
from meshpass._internal.credential import Certificates, Credential, KeyPair
from meshpass._internal.errors import MeshpassError
from meshpass_agent.pki.plain_chain import plain_path
from meshpass_agent.pki.skew import describe_skew
from meshpass_agent.settings.identity import IdentitySettings

# Some CAs do not backdate. A certificate that starts this soon is waited for.
EARLY_SECONDS = 5


def accept_reply(
    elements: Sequence[str], key: pem.PrivateKey, settings: IdentitySettings, now: float
) -> Credential:
    """The elements are the leaf, its intermediates, and then all the roots in one."""
    try:
        credential = _credential_in(elements, key, settings, now)
        _ = credential.pair.expiry
    except ValueError as error:  # a certificate's fields are decoded only when they are used
        raise MeshpassError(f"a name or date in it cannot be read: {error}") from None
    return credential


def _credential_in(
    elements: Sequence[str], key: pem.PrivateKey, settings: IdentitySettings, now: float
) -> Credential:
    if len(elements) < 2:
        raise MeshpassError(f"it has {len(elements)} parts, and needs a certificate and its roots")
    leaf, *intermediates = pem.parse_certificates("\n".join(elements[:-1]).encode(), "its chain")
    roots = pem.parse_certificates(elements[-1].encode(), "its last part")
    if not pem.is_key_of(key, leaf):
        raise MeshpassError("it is for another key than the CSR's")
    verify_identity(leaf, settings)
    verify_dns_names(leaf, settings)
    if now < starts_at(leaf) <= now + EARLY_SECONDS:
        now = starts_at(leaf)
    if skew := describe_skew(leaf, now):
        raise MeshpassError(skew)
    chain = (leaf, *(item for item in intermediates if is_current(item, now)))
    anchor = _anchor_of(KeyPair(key, chain), [*intermediates, *roots], roots, now)
    return Credential(KeyPair(key, tuple(dict.fromkeys((*chain, anchor)))), roots)


def verify_identity(leaf: x509.Certificate, settings: IdentitySettings) -> None:
    identity = spiffe_id_of(leaf)
    for variable, wanted, found in (
        ("TRUST_DOMAIN", settings.trust_domain, identity.trust_domain),
        ("POD_NAMESPACE", settings.namespace, identity.namespace),
        ("SERVICE_ACCOUNT", settings.service_account, identity.service_account),
    ):
        if wanted and wanted != found:
            raise MeshpassError(f"it is for another identity, {identity}: {variable} is {wanted}")


def verify_dns_names(leaf: x509.Certificate, settings: IdentitySettings) -> None:
    """A CA that does not know this request ignores it, as Istio's does."""
    if missing := [name for name in settings.dns_names if name not in dns_names_of(leaf)]:
        raise MeshpassError(f"it lacks {', '.join(missing)}, which MESHPASS_DNS_NAMES asks for")


def verify_grant_kept(shown: x509.Certificate, elements: Sequence[str]) -> None:
    """A CA that does not know grants would drop the names for good: only `shown` records them."""
    if elements and extension_value(shown, GRANT_OID):
        leaf = pem.parse_certificates(elements[0].encode(), "the CA's reply")[0]
        verify_readable(leaf, "the CA's reply")
        if not extension_value(leaf, GRANT_OID):
            raise MeshpassError(
                "the CA's reply drops the certificate's DNS names and limits",
                "Upgrade every istiod replica.",
            )


def _anchor_of(
    pair: KeyPair, offered: list[x509.Certificate], roots: Certificates, now: float
) -> x509.Certificate:
    try:
        if not (current := tuple(root for root in roots if is_current(root, now))):
            raise MeshpassError("it has no valid root")
        if path := plain_path(pair.chain, current, now):
            return path[-1]
        from meshpass._internal.chain import verified_path  # which loads OpenSSL

        return verified_path(pair, current)[-1]
    except MeshpassError as error:
        for item in offered:
            if skew := describe_skew(item, now):
                name = name_of(item)
                raise MeshpassError(f"{error} (as for the issuer {name}, {skew})") from None
        raise
