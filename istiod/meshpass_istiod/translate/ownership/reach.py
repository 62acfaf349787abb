"""Decides whose resources may affect a host or an address, for the proxies of one namespace."""

from collections.abc import Iterator

from meshpass_istiod.config.fields import host_matches
from meshpass_istiod.config.mesh.settings import MeshConfig
from meshpass_istiod.model.services import Service
from meshpass_istiod.translate.ownership.addresses import ANY_PORT
from meshpass_istiod.translate.ownership.owners import Owners


class Reach:
    """Says what each namespace's rules and ServiceEntries may affect in one namespace's proxies.

    An `author` is the namespace of such a resource. The proxies' own namespace, the root namespace
    and `meshWideNamespaces` are unrestricted. Any other may not affect what it does not own, unless
    nobody owns it.
    """

    def __init__(self, owners: Owners, mesh: MeshConfig, domain: str, namespace: str) -> None:
        self.owners = owners
        self.unrestricted = frozenset([namespace, mesh.root_namespace, *mesh.mesh_wide_namespaces])
        self.namespace, self._domain = namespace, domain

    def allows_host(self, author: str, host: str) -> bool:
        return author in self.unrestricted or _is_free_for(author, self._owner_of(host))

    def allows_address(self, author: str, address: str, port: int = ANY_PORT) -> bool:
        if author in self.unrestricted:
            return True
        return _is_free_for(author, self.owners.addresses.owner_of(address, port))

    def service_named(self, host: str) -> Service | None:
        """Returns the Kubernetes Service that owns a host at a gateway.

        ServiceEntries do not count there, as anyone can write one for a public name. A pod's name
        needs its `svc`, or a headless Service `acme` in `dev` would own www.acme.dev.
        """
        owner = self.owners.of_host(host)
        if not (owner and owner.short_name):
            return None
        return None if host.endswith(f".{owner.short_name}.{owner.namespace}") else owner

    def visible_part(self, service: Service) -> Service | None:
        """Returns the service without others' addresses, or None if its host is another's.

        It has its allocated address, if these proxies use those.
        """
        part, address = self._own_part(service), self.owners.allocated.get(service.key)
        if part and address and self.allows_address(service.namespace, address):
            return part._replace(addresses=(address,))
        return part

    def _own_part(self, service: Service) -> Service | None:
        if service.short_name or service.namespace in self.unrestricted:
            return service
        if "." not in service.host and not self.allows_host(service.namespace, service.host):
            return None
        if not (overlaps := self.owners.overlaps_of(service)):
            return service
        if not self.allows_host(service.namespace, service.host):
            return None
        lost = {item.name for item in overlaps}
        kept = tuple(item for item in service.addresses if item not in lost)
        return service._replace(addresses=kept, has_lost_addresses=True)

    def owned_under(self, author: str, wildcard: str) -> Iterator[Service]:
        """Yields other namespaces' services under the wildcard, which the author may not affect."""
        if author not in self.unrestricted:
            yield from (x for x in self.owners.names.under(wildcard) if x.namespace != author)

    def covers_search_domains(self, author: str, wildcard: str) -> bool:
        """Says whether the wildcard matches names that a resolver tries before the right one."""
        searched = f"*.{self.namespace}.svc.{self._domain}"
        return author not in self.unrestricted and host_matches(wildcard, searched)

    def _owner_of(self, host: str) -> Service | None:
        is_bare = "." not in host and ":" not in host and host != "*"
        neighbour = is_bare and self.owners.of_host(f"{host}.{self.namespace}.svc.{self._domain}")
        return neighbour or self.owners.of_host(host)


def _is_free_for(author: str, owner: Service | None) -> bool:
    return owner is None or owner.namespace == author
