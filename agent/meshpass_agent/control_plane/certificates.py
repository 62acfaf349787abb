"""The client certificates with which the agent can authenticate to the control plane."""

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from meshpass._internal.certificates import spiffe_id_of
from meshpass._internal.clock import format_time
from meshpass._internal.credential import CHAIN_FILE, KEY_FILE, KeyPair
from meshpass._internal.errors import MeshpassError
from meshpass._internal.files import has_content, stamp_of
from meshpass_agent.control_plane.token import TokenFile
from meshpass_agent.pki.reply import verify_identity
from meshpass_agent.settings.configuration import Configuration


class PairFiles:
    """A chain and a key that are parsed again only when they change, as an RSA key is slow."""

    def __init__(self, chain: Path, key: Path) -> None:
        self.chain, self._key = chain, key
        self._last: tuple[object, KeyPair] | None = None

    def read(self) -> KeyPair:
        stamps = stamp_of(self.chain), stamp_of(self._key)
        if not self._last or self._last[0] != stamps:
            self._last = stamps, KeyPair.read(self.chain, self._key)
        return self._last[1]


class OwnCertificate:
    """The CA's latest certificate, which stands in for a mesh token.

    Nothing renews a mesh token. Other tokens are renewed by their platform, and a Kubernetes token
    also names its pod, which a certificate does not. So those are never replaced.
    """

    def __init__(
        self, config: Configuration, token: TokenFile, issued: Callable[[], KeyPair | None]
    ) -> None:
        self._settings = config.identity
        self._token = token
        self._issued = issued
        output = config.consumers.output
        self._output = output and PairFiles(output / CHAIN_FILE, output / KEY_FILE)
        # These last while the token file is gone. It may have been deleted before a restart, too.
        self._is_wanted = not (config.is_in_pod or config.identity.provisioned)
        self._service_account: tuple[str, str] | None = None

    def replaces_token(self) -> bool:
        if self._token.authorization():
            self._service_account = self._token.mesh_service_account()
            self._is_wanted = self._service_account is not None
        return self._is_wanted

    def pair(self) -> KeyPair | None:
        """Returns the client certificate that replaces the token, if any.

        It may have expired. After a restart it is the one that OUTPUT_CERTS still holds.
        """
        if not self.replaces_token():
            return None
        with suppress(MeshpassError):
            if issued := self._issued():
                return (
                    issued
                    if self._wanted_service_account() in (None, _service_account_of(issued))
                    else None
                )
            if self._output and has_content(self._output.chain):
                # Others may write in that folder, so it must not decide who the agent is.
                written = self._output.read()
                verify_identity(written.leaf, self._settings)
                return (
                    written
                    if self._wanted_service_account() == _service_account_of(written)
                    else None
                )
        return None

    def _wanted_service_account(self) -> tuple[str, str] | None:
        """Unless the settings name one, the token says which service account is wanted."""
        namespace, name = self._settings.namespace, self._settings.service_account
        return (namespace, name) if namespace and name else self._service_account


class AgentCertificates:
    """The client certificates for one server: the configured one first, then the agent's own."""

    def __init__(self, files: tuple[Path, Path] | None, own: OwnCertificate | None) -> None:
        self._files = files and PairFiles(*files)
        self._own = own

    def read(self, now: float) -> tuple[list[KeyPair], list[str]]:
        """Returns the pairs that are valid now, and why each of the others cannot be offered."""
        found, faults = self._find()
        faults += [
            f"{name} is not valid now; its end is {format_time(pair.expiry)}"
            for pair, name in found.items()
            if not pair.is_valid_at(now)
        ]
        return [pair for pair in found if pair.is_valid_at(now)], faults

    def last_expired(self, now: float) -> KeyPair | None:
        expired = (pair for pair in self._find()[0] if pair.expiry <= now)
        return max(expired, key=lambda pair: pair.expiry, default=None)

    def _find(self) -> tuple[dict[KeyPair, object], list[str]]:
        found: dict[KeyPair, object] = {}
        faults = []
        try:
            if self._files:
                found[self._files.read()] = self._files.chain
        except MeshpassError as error:
            faults.append(str(error))
        if own := self._own and self._own.pair():
            found.setdefault(own, "the agent's own certificate")
        return found, faults


def _service_account_of(pair: KeyPair) -> tuple[str, str]:
    identity = spiffe_id_of(pair.leaf)
    return identity.namespace, identity.service_account
