"""An entry of the mesh's `caCertificates`: roots, and the trust domains that they vouch for."""

import re
from urllib.parse import urlsplit

import msgspec

from meshpass._internal import pem
from meshpass._internal.credential import Certificates
from meshpass._internal.errors import MeshpassError
from meshpass._internal.federation import parse_federated_domain
from meshpass_istiod.config.fields import Model, checked, parse_url, require
from meshpass_istiod.config.mesh.spiffe_bundle import SpiffeBundle, verify_root

MOST_DOMAINS = 50
_SPIFFE_ID = re.compile(r"spiffe://([a-z0-9._-]+)(/[A-Za-z0-9._-]+)+")


class CertificateData(Model, frozen=True):
    """With an endpoint, `pem` or `spiffe_bundle` serves only until the first fetch."""

    pem: str = ""
    spiffe_bundle: str = ""
    spiffe_bundle_url: str = ""
    endpoint_spiffe_id: str = ""  # selects the profile https_spiffe instead of https_web
    cert_signers: tuple[str, ...] = ()
    trust_domains: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        domains = (checked(parse_federated_domain, "trustDomains", x) for x in self.trust_domains)
        msgspec.structs.force_setattr(self, "trust_domains", tuple(dict.fromkeys(domains)))
        require(not (self.pem and self.spiffe_bundle), "spiffeBundle", "give this or pem, not both")
        try:
            given = self.given_bundle()
            for root in given.roots if self.trust_domains else ():
                verify_root(root)
        except MeshpassError as error:
            raise ValueError(f"{'pem' if self.pem else 'spiffeBundle'}: {error}") from None
        if self.spiffe_bundle or self.endpoint_spiffe_id:
            require(self.trust_domains, "trustDomains", "name the trust domain of these roots")
        if self.endpoint_spiffe_id:
            require(self.spiffe_bundle_url, "endpointSpiffeId", "needs spiffeBundleUrl")
            is_id = _SPIFFE_ID.fullmatch(self.endpoint_spiffe_id)
            require(is_id, "endpointSpiffeId", "expected spiffe://<trust domain>/<path>")
        if self.has_endpoint:
            self._check_endpoint(has_roots=bool(given.roots))

    def _check_endpoint(self, *, has_roots: bool) -> None:
        try:
            parse_bundle_url(self.spiffe_bundle_url)
        except ValueError as error:  # the URL may hold a password, so it is not quoted
            raise ValueError(f"spiffeBundleUrl: {error}") from None
        if self.is_self_serving:
            require(has_roots, "pem", "give the roots that verify the endpoint's first answer")
        elif not self.endpoint_spiffe_id:
            problem = "beside spiffeBundleUrl, this needs endpointSpiffeId"
            require(not has_roots, "pem" if self.pem else "spiffeBundle", problem)

    @property
    def has_endpoint(self) -> bool:
        """A bundle does not name its trust domain, so a URL without one is not followed."""
        return bool(self.spiffe_bundle_url and self.trust_domains)

    @property
    def endpoint_domain(self) -> str:
        return urlsplit(self.endpoint_spiffe_id).netloc

    @property
    def is_self_serving(self) -> bool:
        """Whether the endpoint is verified by the bundle that it serves."""
        return self.endpoint_domain in self.trust_domains

    def given_bundle(self) -> SpiffeBundle:
        source = "an entry of caCertificates"
        if self.spiffe_bundle:
            return SpiffeBundle.parse(self.spiffe_bundle.encode(), source)
        return SpiffeBundle(pem.parse_certificates(self.pem.encode(), source) if self.pem else ())

    def fixed_roots(self) -> Certificates:
        return () if self.has_endpoint else self.given_bundle().roots


def parse_bundle_url(text: str) -> str:
    url = urlsplit(parse_url(text))
    if url.scheme != "https" or "@" in url.netloc:
        raise ValueError("expected an https URL with no user or password")
    return text
