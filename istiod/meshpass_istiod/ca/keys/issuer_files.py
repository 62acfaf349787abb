"""Reads an issuer from the files of a folder or the keys of a Secret, in either spelling."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from cryptography import x509
from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.asymmetric import ec, rsa
from cryptography.x509.oid import ExtendedKeyUsageOID

from meshpass._internal import pem
from meshpass._internal.certificates import (
    expires_at,
    is_current,
    name_of,
    starts_at,
    verify_readable,
)
from meshpass._internal.chain import verified_path
from meshpass._internal.clock import format_time
from meshpass._internal.credential import CRL_FILE, Certificates, Crls, KeyPair
from meshpass._internal.errors import MeshpassError
from meshpass._internal.expiry import describe_untimely
from meshpass._internal.files import is_absent, read_file
from meshpass_istiod.ca.keys.hsm.key import HsmKey
from meshpass_istiod.ca.keys.hsm.messages import HsmError
from meshpass_istiod.ca.keys.hsm.uri import is_uri
from meshpass_istiod.ca.keys.issuer import RSA_BITS, Issuer, SigningKey


class _Spelling(NamedTuple):
    signer: str
    key: str
    roots: str
    chain: str


_ISTIO = _Spelling("ca-cert.pem", "ca-key.pem", "root-cert.pem", "cert-chain.pem")
_TLS = _Spelling("tls.crt", "tls.key", "ca.crt", "tls.crt")

ALL_NAMES = tuple(dict.fromkeys((*_ISTIO, *_TLS)))
# Istio's mark on a `cacerts` that holds a root of its own making.
GENERATED_MARK = "istio-generated"

_USAGES = {
    "serverAuth": ExtendedKeyUsageOID.SERVER_AUTH,
    "clientAuth": ExtendedKeyUsageOID.CLIENT_AUTH,
}


def read_files(folder: Path) -> dict[str, bytes]:
    paths = (folder / name for name in ALL_NAMES)
    return {path.name: read_file(path, pem.MAX_PEM_BYTES) for path in paths if not is_absent(path)}


def read_issuer(folder: Path, trust_domain: str, now: float) -> Issuer:
    return parse_issuer(read_files(folder), str(folder), trust_domain, now)


class OfferedIssuer(NamedTuple):
    """An issuer's files, with every check made that needs no signature."""

    signer: Issuer  # it has no path yet
    chain: Certificates
    source: str

    def verified(self, trust_domain: str, now: float) -> Issuer:
        """Signs a trial certificate, and so blocks if the key is in an HSM."""
        try:
            return replace(self.signer, path=_path_of(self.signer, self.chain, trust_domain, now))
        except HsmError:
            raise
        except MeshpassError as error:
            fault = f"a certificate from {self.source} would be refused: {error}"
            raise MeshpassError(fault) from None


def parse_issuer(files: Mapping[str, bytes], origin: str, trust_domain: str, now: float) -> Issuer:
    return parse_offer(files, origin, now).verified(trust_domain, now)


def parse_offer(files: Mapping[str, bytes], origin: str, now: float) -> OfferedIssuer:
    names = (
        _TLS
        if files.keys() & set(_TLS) and (_TLS.signer in files or _ISTIO.signer not in files)
        else _ISTIO
    )
    if missing := [name for name in names[:3] if not files.get(name)]:
        raise MeshpassError(
            f"{origin}: {' and '.join(missing)} is missing or empty",
            f"An issuer needs {', '.join(names[:3])}, and other intermediates in {names.chain}.",
        )
    signer_file, key_file, roots_file, chain_file = (f"{origin}/{name}" for name in names)
    key: SigningKey
    if is_uri(files[names.key]):
        own = pem.parse_certificates(files[names.signer], signer_file)
        key = HsmKey.of(files[names.key], own[0], key_file)
    else:
        pair = KeyPair.parse(files[names.signer], files[names.key], signer_file, key_file)
        own, key = pair.chain, pair.key
    roots = pem.parse_certificates(files[names.roots], roots_file)
    chain = files.get(names.chain, b"").strip()
    offered = (*own, *(pem.parse_certificates(chain, chain_file) if chain else ()))
    _verify_signer(own[0], signer_file, now)
    return OfferedIssuer(Issuer(own[0], key, tuple(dict.fromkeys(roots))), offered, signer_file)


def in_date(folder: Path, now: float) -> list[object]:
    """The folder's certificates and CRLs that are valid now. No key is loaded."""
    found: list[object] = []
    for name in ALL_NAMES:
        with suppress(MeshpassError):  # the file is absent, is damaged or holds a key
            certificates = pem.read_certificates(folder / name)
            found += (item for item in certificates if is_current(item, now))
    with suppress(MeshpassError):
        found += (crl for crl in pem.read_crls(folder / CRL_FILE) if _is_in_date(crl, now))
    return found


def _verify_signer(signer: x509.Certificate, source: str, now: float) -> None:
    verify_readable(signer, source)
    if not is_current(signer, now):
        start, end = format_time(starts_at(signer)), format_time(expires_at(signer))
        fault = f"{source} is not valid now: it runs from {start} to {end}"
        if now < starts_at(signer):
            raise MeshpassError(f"{fault}, so it is not valid yet", "Check istiod's clock.")
        raise MeshpassError(fault)
    if isinstance(key := signer.public_key(), rsa.RSAPublicKey) and key.key_size < RSA_BITS[0]:
        raise MeshpassError(f"{source} has an RSA key of under {RSA_BITS[0]} bits")


def _path_of(issuer: Issuer, offered: Certificates, trust_domain: str, now: float) -> Certificates:
    """Returns the path from the signer to a root, as OpenSSL finds it for a trial certificate."""
    key = ec.generate_private_key(ec.SECP256R1())
    name = x509.UniformResourceIdentifier(f"spiffe://{trust_domain}/ns/default/sa/default")
    trial = issuer.issue(key.public_key(), [name], now, 1)
    chain, roots = (
        tuple(item for item in group if is_current(item, now)) for group in (offered, issuer.roots)
    )
    if not roots:
        fault = describe_untimely(issuer.roots, now)
        raise MeshpassError(f"it has no root that is valid now: {fault}")
    pair = KeyPair(key, (trial, *chain))
    for usage in _USAGES:
        try:
            path = verified_path(pair, roots, as_client=usage == "clientAuth")
        except MeshpassError:
            for lacking in (item for item in (*chain, *roots) if _lacks(item, usage)):
                raise MeshpassError(
                    f"the extended key usage of {name_of(lacking)} lacks {usage}",
                    "Workloads are both clients and servers, so a CA needs both usages, or none.",
                ) from None
            raise
    return path[1:]


def _lacks(authority: x509.Certificate, usage: str) -> bool:
    try:
        usages = authority.extensions.get_extension_for_class(x509.ExtendedKeyUsage).value
    except (x509.ExtensionNotFound, x509.DuplicateExtension, ValueError):
        return False
    return _USAGES[usage] not in usages


def verified_crls(crls: Crls, issuer: Issuer, source: object, now: float) -> Crls:
    """Envoy would take a set that fails here, and then refuse every peer."""
    for authority in issuer.path if crls else ():
        verify_readable(authority, f"an issuer that {source} must cover")
        name = authority.subject.rfc4514_string()
        own = [crl for crl in crls if crl.issuer == authority.subject and _signed(crl, authority)]
        if not own:
            raise MeshpassError(f"{source} has no CRL that is signed by {name}")
        if not any(_is_in_date(crl, now) for crl in own):
            raise MeshpassError(f"{source}: the CRL of {name} has expired, or is not valid yet")
        if not _may_sign_crls(authority):
            raise MeshpassError(f"{source}: {name} lacks the key usage cRLSign")
    return crls


def _signed(crl: x509.CertificateRevocationList, authority: x509.Certificate) -> bool:
    try:
        return crl.is_signature_valid(authority.public_key())  # type: ignore[arg-type]
    except (InvalidSignature, TypeError, ValueError):
        return False


def _is_in_date(crl: x509.CertificateRevocationList, now: float) -> bool:
    end = crl.next_update_utc
    return crl.last_update_utc.timestamp() <= now and (end is None or now < end.timestamp())


def _may_sign_crls(authority: x509.Certificate) -> bool:
    try:
        return authority.extensions.get_extension_for_class(x509.KeyUsage).value.crl_sign
    except x509.ExtensionNotFound:
        return True
