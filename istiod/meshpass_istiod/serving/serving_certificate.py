"""What istiod needs of its serving certificate, and the kind that is mounted as files."""

import argparse
from pathlib import Path
from typing import Protocol, Self

from meshpass._internal import pem
from meshpass._internal.credential import Certificates, Credential, KeyPair
from meshpass._internal.errors import MeshpassError
from meshpass._internal.files import is_absent
from meshpass._internal.followed_files import FollowedFiles
from meshpass._internal.tasks import first_of
from meshpass._internal.watched import Watched, at_each_change
from meshpass_istiod.storage.mounts import listing, names_in

_FOLDER = Path("var/run/secrets/istiod")


class ServingCertificate(Protocol):
    """The certificate that istiod presents on its TLS ports."""

    roots: Watched[Certificates]  # by which a caller can verify it

    def current(self) -> KeyPair | None: ...


class MountedCertificate:
    """A certificate that someone else issues and renews, as cert-manager's istio-csr does."""

    def __init__(self, chain: Path, key: Path, roots: Path) -> None:
        """Raises MeshpassError unless the files are good now."""

        def read() -> Credential:
            return Credential(KeyPair.read(chain, key), pem.read_certificates(roots))

        self._files = FollowedFiles([chain, key, roots], read)
        self._files.latest.set(credential := read())
        self.roots: Watched[Certificates] = Watched(credential.roots)

    @classmethod
    def find(cls, flags: argparse.Namespace) -> Self | None:
        named = [flags.tlsCertFile, flags.tlsKeyFile, flags.caCertFile]
        if all(named):
            return cls(*named)
        if any(named):
            raise MeshpassError(
                "--tlsCertFile, --tlsKeyFile and --caCertFile go together", "Give all three."
            )
        chain, key, roots = (
            _FOLDER / name for name in ("tls/tls.crt", "tls/tls.key", "ca/root-cert.pem")
        )
        if is_absent(chain) and is_absent(key):
            if names := names_in(chain.parent):
                raise MeshpassError(
                    f"{chain.parent} holds no serving certificate, but only {listing(names)}",
                    "Name the files tls.crt and tls.key, or give --tlsCertFile and its two others.",
                )
            return None
        return cls(chain, key, _FOLDER / "tls/ca.crt" if is_absent(roots) else roots)

    def current(self) -> KeyPair | None:
        credential = self._files.latest.value
        return credential.pair if credential else None

    async def run(self) -> None:
        def publish() -> None:
            if credential := self._files.latest.value:
                self.roots.set(credential.roots)

        await first_of(self._files.follow(), at_each_change(publish, self._files.latest))
