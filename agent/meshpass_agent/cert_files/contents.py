"""What each certificate file holds."""

from meshpass._internal import credential as names
from meshpass._internal import pem
from meshpass._internal.credential import Certificates, Credential
from meshpass_agent.pki.root_files import encode_roots


def file_contents(
    credential: Credential, extra_roots: Certificates = (), *, pkcs8: bool
) -> dict[str, bytes | None]:
    pair, roots, crls = credential
    key, chain = pem.encode_key(pair.key, pkcs8=pkcs8), pem.encode(pair.chain)
    return {
        names.KEY_FILE: key,
        names.CHAIN_FILE: chain,
        names.ROOTS_FILE: encode_roots(roots, extra_roots),
        names.COMBINED_FILE: key + chain,
        names.CRL_FILE: pem.encode(crls) or None,
    }
