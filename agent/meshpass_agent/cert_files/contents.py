"""What each certificate file holds."""

from fnmatch import fnmatchcase

from meshpass._internal import credential as names
from meshpass._internal import pem
from meshpass._internal.credential import Certificates, Credential
from meshpass_agent.pki.root_files import encode_roots

KEY_STORE, TRUST_STORE = "keystore.p12", "truststore.p12"
_PUBLIC_FILES = (names.CHAIN_FILE, names.ROOTS_FILE, names.CRL_FILE, TRUST_STORE)
PUBLIC_MODE = 0o644


def is_public(name: str) -> bool:
    return name in _PUBLIC_FILES or fnmatchcase(name, names.FEDERATED_FILE.format("*"))


def file_contents(
    credential: Credential,
    extra_roots: Certificates = (),
    *,
    pkcs8: bool,
    pkcs12_password: str = "",
) -> dict[str, bytes | None]:
    """Without a password, the PKCS#12 stores' names are left to the user's own files."""
    pair, roots, crls, federated = credential
    key, chain = pem.encode_key(pair.key, pkcs8=pkcs8), pem.encode(pair.chain)
    return {
        names.KEY_FILE: key,
        names.CHAIN_FILE: chain,
        names.ROOTS_FILE: encode_roots(roots, extra_roots),
        names.COMBINED_FILE: key + chain,
        names.CRL_FILE: pem.encode(crls) or None,
        **{
            names.FEDERATED_FILE.format(name): pem.encode(found) or None
            for name, found in federated
        },
        **(_pkcs12_stores(credential, pkcs12_password) if pkcs12_password else {}),
    }


def _pkcs12_stores(credential: Credential, password: str) -> dict[str, bytes]:
    from cryptography.hazmat.primitives import hashes
    from cryptography.hazmat.primitives.serialization import BestAvailableEncryption, pkcs12

    pair, encryption = credential.pair, BestAvailableEncryption(password.encode())
    # Java trusts only the entries that are marked for it, and keeps one for each alias.
    roots = [
        pkcs12.PKCS12Certificate(
            root, f"root-{root.fingerprint(hashes.SHA256()).hex()[:16]}".encode()
        )
        for root in credential.roots
    ]
    return {
        KEY_STORE: pkcs12.serialize_key_and_certificates(
            b"default", pair.key, pair.leaf, pair.chain[1:], encryption
        ),
        TRUST_STORE: pkcs12.serialize_java_truststore(roots, encryption),
    }
