"""What a workload shows and whom it trusts, as values that are swapped whole."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import filterfalse
from pathlib import Path
from typing import NamedTuple, Self

from cryptography import x509

from meshpass._internal import pem
from meshpass._internal.certificates import UNREADABLE, expires_at, is_self_signed, starts_at
from meshpass._internal.errors import MeshpassError
from meshpass._internal.files import read_file

Certificates = tuple[x509.Certificate, ...]
Crls = tuple[x509.CertificateRevocationList, ...]
FederatedRoots = tuple[tuple[str, Certificates], ...]  # of each other trust domain, sorted by name


KEY_FILE = "key.pem"
CHAIN_FILE = "cert-chain.pem"
ROOTS_FILE = "root-cert.pem"
COMBINED_FILE = "key-and-chain.pem"
CRL_FILE = "ca-crl.pem"
FEDERATED_FILE = "federated-{}.pem"  # with the name of a trust domain


@dataclass(frozen=True)
class KeyPair:
    """A key, and a chain whose leaf is known to be that key's."""

    key: pem.PrivateKey = field(repr=False, compare=False)
    chain: Certificates

    @classmethod
    def parse(
        cls, chain_pem: bytes, key_pem: bytes, chain_source: object, key_source: object
    ) -> Self:
        chain = pem.parse_certificates(chain_pem, chain_source)
        key = pem.parse_key(key_pem, key_source)
        if not pem.is_key_of(key, chain[0]):
            raise MeshpassError(
                f"the key in {key_source} does not match the first certificate in {chain_source}"
            )
        return cls(key, chain)

    @classmethod
    def read(cls, chain_path: Path, key_path: Path) -> Self:
        try:
            return cls._read_once(chain_path, key_path)
        except MeshpassError:  # a rotation may have come between the two files
            return cls._read_once(chain_path, key_path)

    @classmethod
    def _read_once(cls, chain_path: Path, key_path: Path) -> Self:
        # One file that holds both is read once, so that a rotation cannot come between them.
        content = {path: read_file(path, pem.MAX_PEM_BYTES) for path in {chain_path, key_path}}
        return cls.parse(content[chain_path], content[key_path], chain_path, key_path)

    @property
    def leaf(self) -> x509.Certificate:
        return self.chain[0]

    @cached_property
    def expiry(self) -> float:
        """Returns the earliest expiry from the leaf upwards.

        Other certificates in the file don't count.
        """
        try:
            return min(map(expires_at, self._path()))
        except UNREADABLE:  # OpenSSL takes names, such as Latin-1 ones, that Python cannot
            return min(map(expires_at, self.chain))

    def _path(self) -> list[x509.Certificate]:
        path = [self.leaf]
        while issuers := [item for item in self.chain if item.subject == path[-1].issuer]:
            issuer = max(issuers, key=expires_at)
            if issuer in path:
                break
            path.append(issuer)
        return path

    def without_root(self) -> Self:
        """A peer that trusts the root has it already."""
        issuers = filterfalse(is_self_signed, self.chain[1:])
        return replace(self, chain=(self.leaf, *issuers))

    def is_valid_at(self, now: float) -> bool:
        return starts_at(self.leaf) <= now < self.expiry


class Credential(NamedTuple):
    pair: KeyPair
    roots: Certificates
    crls: Crls = ()
    federated: FederatedRoots = ()
