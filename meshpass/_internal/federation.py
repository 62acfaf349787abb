"""The roots of other trust domains, which are never mixed with the mesh's own."""

from collections.abc import Iterable
from typing import Any, NamedTuple, Self

from meshpass._internal import pem
from meshpass._internal.credential import FederatedRoots
from meshpass._internal.errors import MeshpassError
from meshpass._internal.spiffe_id import parse_trust_domain

_LONGEST_NAME = 200  # it is part of a file's name


def parse_federated_domain(text: str) -> str:
    """A name constraint would read a leading dot as "every domain below"."""
    domain = parse_trust_domain(text)
    if len(domain) > _LONGEST_NAME or domain.startswith("."):
        raise ValueError(f"expected up to {_LONGEST_NAME} characters, with no dot at the start")
    return domain


def federated_roots_in(texts: Iterable[tuple[str, bytes]]) -> FederatedRoots:
    """Reads the PEM of each trust domain. Raises MeshpassError for a bad name or certificate."""
    found = {}
    for name, text in texts:
        try:
            domain = parse_federated_domain(name)
        except ValueError as error:
            raise MeshpassError(f"the federated trust domain {name[:255]!r}: {error}") from None
        found[domain] = pem.parse_certificates(text, f"the bundle of {domain}") if text else ()
    return tuple((domain, found[domain]) for domain in sorted(found))


class Federation(NamedTuple):
    """What istiod tells agents about other trust domains."""

    own_domains: tuple[str, ...] = ()  # the mesh's trust domain and its aliases
    roots: FederatedRoots = ()  # a domain with none is trusted for nothing

    @classmethod
    def in_message(cls, message: Any) -> Self:
        """Reads the field `federation` of a RootBundle."""
        sent = message.federation
        return cls._of(sent.own_domains, ((x.trust_domain, x.roots_pem) for x in sent.bundles))

    @classmethod
    def of_fields(cls, fields: dict[str, Any]) -> Self:
        """Raises LookupError, TypeError or MeshpassError for JSON that `fields` did not write."""
        bundles = ((item["trust_domain"], item["roots_pem"]) for item in fields["bundles"])
        return cls._of(fields["own_domains"], bundles)

    @classmethod
    def _of(cls, own: Iterable[object], bundles: Iterable[tuple[object, object]]) -> Self:
        own_domains = tuple(map(str, own))
        roots = federated_roots_in((str(name), str(text).encode()) for name, text in bundles)
        if not set(own_domains).isdisjoint(dict(roots)):
            raise MeshpassError("a federated trust domain has the name of the mesh's own")
        return cls(own_domains, roots)

    def fields(self) -> dict[str, Any]:
        bundles = [
            {"trust_domain": domain, "roots_pem": pem.encode(roots).decode()}
            for domain, roots in self.roots
        ]
        return {"own_domains": [*self.own_domains], "bundles": bundles}
