"""One credential of one account: its last good version, or its withdrawal."""

from contextlib import suppress

from cryptography import x509

from meshpass._internal.errors import MeshpassError
from meshpass._internal.expiry import Expiry, expiries_of
from meshpass._internal.logs import get_logger
from meshpass._internal.outage import Outage
from meshpass._internal.spiffe_id import SpiffeId
from meshpass._internal.xds.resource import Resource
from meshpass._internal.xds.secrets import certificates_in
from meshpass._internal.xds.withdrawal import GRACE_SECONDS, withdrawn_pair, withdrawn_roots
from meshpass_istiod.credentials.ca_keys import IstiodKeys
from meshpass_istiod.credentials.client_ca_sources import ClientCaSources
from meshpass_istiod.credentials.contents import (
    Fields,
    GoneError,
    joined_roots,
    key_pair_in,
    roots_in,
)
from meshpass_istiod.credentials.sources import CredentialSource, NotYetError
from meshpass_istiod.ir.credential_names import CredentialRef, is_union

log = get_logger("credentials")


def withdrawn(sds_name: str) -> Resource:
    return (withdrawn_roots if CredentialRef.named(sds_name).is_roots else withdrawn_pair)(sds_name)


class GatewayCredential:
    """One SDS secret of one service account, as it was last read."""

    def __init__(self, reader: SpiffeId, sds_name: str, ca_sources: ClientCaSources) -> None:
        self.resource: Resource | None = None  # with None, Envoy keeps whatever it has
        self.expiries: list[Expiry] = []
        self.is_settled = False
        self._reader, self._sds_name, self.wanted = reader, sds_name, CredentialRef.named(sds_name)
        self._ca_sources = ca_sources
        self._parsed: Fields | None = None
        self._joined: tuple[list[Fields], Fields] = [], {}  # a union's parts, and their sum
        self._leaf: x509.Certificate | None = None
        self._gone_since: float | None = None  # only a good version ends it
        what = f"the credential {self.wanted.secrets[0]} of {reader}"
        self.outage = Outage(log, f"cannot load {what}", f"loaded {what}")

    @property
    def is_usable(self) -> bool:
        return self.resource is not None and self._gone_since is None

    def refresh(self, source: CredentialSource, reserved: IstiodKeys, elapsed: float) -> bool:
        """Returns whether anything is new. `elapsed` is a monotonic time."""
        before = self.is_settled, self.resource
        try:
            self._load(source, reserved)
            self.is_settled = True
        except NotYetError:
            pass
        except MeshpassError as error:
            self.is_settled = True
            if isinstance(error, GoneError) and self._gone_since is None:
                self.resource, self.expiries, self._gone_since = None, [], elapsed
            kept = f"{error}; its last good version stays in force"
            self.outage.report(kept if self.is_usable else error)
        is_due = self._gone_since is not None and elapsed >= self._gone_since + GRACE_SECONDS
        if is_due and not self.resource:
            self.resource = withdrawn(self._sds_name)
            log.warning(
                "withdrew the credential %s of %s, so its hosts' handshakes fail",
                *(self.wanted.secrets[0], self._reader),
            )
        return before != (self.is_settled, self.resource)

    def _load(self, source: CredentialSource, reserved: IstiodKeys) -> None:
        last, self._parsed = self._parsed, None  # so a failure to read ends with a new parse
        name, fields = self._find(source)
        origin = source.origin(self._reader, name)
        parse = roots_in if self.wanted.is_roots else key_pair_in
        try:
            if self.wanted.is_roots and not is_union(self._sds_name):
                self._verify_no_fallback(source, name, fields)
        except (NotYetError, MeshpassError):
            parse(fields, origin, self._sds_name)  # an emptied CA is withdrawn all the same
            raise
        self._parsed = fields
        if fields == last:
            self._verify_not_istiods(reserved, origin)
            return
        resource = parse(fields, origin, self._sds_name)
        certificates = certificates_in(resource)
        self._leaf = None if self.wanted.is_roots else certificates[0]
        self._verify_not_istiods(reserved, origin)
        self.resource, self._gone_since = resource, None
        self.expiries = expiries_of("gateway", certificates, f"in {origin}")
        self.outage.clear()

    def _verify_not_istiods(self, reserved: IstiodKeys, origin: str) -> None:
        if self._leaf and (owner := reserved.owner_of(self._leaf)):
            raise GoneError(f"{origin} has a key of {owner}, which no proxy is given")

    def _find(self, source: CredentialSource) -> tuple[str, Fields]:
        if is_union(self._sds_name):
            return self.wanted.secrets[0], self._union(source)
        for name in self.wanted.secrets:
            if (fields := source.read(self._reader, name)) is not None:
                return name, fields
        raise GoneError(f"{source.origin(self._reader, name)} does not exist")

    def _union(self, source: CredentialSource) -> Fields:
        parts = []
        for name in self.wanted.secrets:
            with suppress(GoneError):
                parts.append(source.read(self._reader, name) or {})
        if parts != self._joined[0]:
            self._joined = parts, joined_roots(parts)
        return self._joined[1]

    def _verify_no_fallback(self, source: CredentialSource, name: str, fields: Fields) -> None:
        preferred, place = self.wanted.secrets[0], source.place_of(self._reader, name)
        if name != preferred:
            if self._ca_sources.was_used(source.place_of(self._reader, preferred)):
                raise GoneError(
                    f"{source.origin(self._reader, preferred)} was deleted",
                    f"Restore it, or on a Gateway set caCertCredentialName: {name}"
                    " to trust that one's CA.",
                )
        elif len(self.wanted.secrets) > 1:
            self._ca_sources.add(place)
        if "cacert" in fields and "ca.crt" in fields:
            self._ca_sources.add(f"{place}/cacert")
        elif "ca.crt" in fields and self._ca_sources.was_used(f"{place}/cacert"):
            raise GoneError(
                f"cacert was deleted from {source.origin(self._reader, name)}",
                "Restore it. To trust the CA in ca.crt, copy that to cacert.",
            )
