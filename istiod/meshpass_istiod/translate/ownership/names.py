"""Which service owns a host name, in any spelling by which a caller can reach it."""

from collections.abc import Iterator, Sequence
from functools import cached_property, lru_cache

from meshpass_istiod.model.services import Service, wildcards_over


class OwnedNames:
    """An index of services' hosts and their short forms, which gives each name's owner."""

    def __init__(self, claimants: Sequence[Service], domain: str) -> None:
        """Of several `claimants` with one host, the first has it."""
        self._domain = domain
        self._by_host = {item.host: item for item in reversed(claimants)}
        self._has_wildcards = any(host[0] == "*" for host in self._by_host)
        self._under: dict[str, list[Service]] = {}

    def owner_of(self, name: str) -> Service | None:
        """Returns a Kubernetes Service, else the oldest ServiceEntry, else the closest spelling."""
        exact = self._by_host.get(name)
        if exact and exact.short_name:
            return exact
        spellings = _spellings(name, self._domain)
        found = [*filter(None, map(self._by_host.get, spellings))]
        if self._headless:
            found += self._headless_over(spellings)
        if self._has_wildcards:
            found += filter(None, map(self._by_host.get, wildcards_over(name)))
        if len(found) > 1:
            return min(found, key=lambda item: item.seniority)
        return found[0] if found else None

    def under(self, wildcard: str) -> list[Service]:
        """Returns the services that own a name under the wildcard."""
        if wildcard not in self._under:
            groups = self._by_wildcard.get(wildcard, ())
            self._under[wildcard] = [
                item for group in groups for item in group if self.owner_of(item.host) is item
            ]
        return self._under[wildcard]

    def with_first_label(self, label: str) -> list[Service]:
        """Returns the services that their own namespaces may call by that label alone."""
        return self._by_first_label.get(label, [])

    @cached_property
    def _by_first_label(self) -> dict[str, list[Service]]:
        found: dict[str, list[Service]] = {}
        for host, service in self._by_host.items():
            label, _, rest = host.partition(".")
            if rest == f"{service.namespace}.svc.{self._domain}":
                found.setdefault(label, []).append(service)
        return found

    def _headless_over(self, spellings: tuple[str, ...]) -> Iterator[Service]:
        """Yields the headless Services of which one of these spellings names a pod."""
        for name in spellings:
            labels = name.removesuffix(f".svc.{self._domain}").split(".")
            if len(labels) > 2 and name.endswith(f".svc.{self._domain}"):
                yield from filter(None, [self._headless.get((labels[-1], labels[-2]))])

    @cached_property
    def _headless(self) -> dict[tuple[str, str], Service]:
        return {
            (item.namespace, item.short_name): item
            for item in self._by_host.values()
            if item.is_headless
        }

    @cached_property
    def _by_wildcard(self) -> dict[str, list[list[Service]]]:
        """Maps each wildcard to its services, grouped by parent domain, which is far quicker."""
        siblings: dict[str, list[Service]] = {}
        for host, service in self._by_host.items():
            siblings.setdefault(host.partition(".")[2], []).append(service)
        index: dict[str, list[list[Service]]] = {}
        for parent, group in siblings.items():
            local = parent.removesuffix(f".svc.{self._domain}")
            parents = [parent] if local == parent else [parent, local, f"{local}.svc"]
            for wildcard in {item for name in parents for item in wildcards_over(f"x.{name}")}:
                index.setdefault(wildcard, []).append(group)
        return index


@lru_cache(maxsize=2**15)
def _spellings(name: str, domain: str) -> tuple[str, ...]:
    """The hosts that a caller may mean when it looks this name up, the likeliest first.

    A pod's resolver appends its search domains, so `cart.shop` means `cart.shop.svc.<domain>`,
    and on the way there it asks for `cart.shop.<its own namespace>.svc.<domain>`.
    """
    services = f".svc.{domain}"
    full, has_more, _ = name.partition(f"{services}.")
    if has_more:
        return full + services, name
    if not name.endswith(f".{domain}"):
        return (name.removesuffix(".svc") + services, name) if "." in name else (name,)
    local = name.removesuffix(services)
    stems = [name.removesuffix(f".{domain}")]
    if local != name:
        stems = [local, local.rpartition(".")[0]]
    meant = [item for stem in stems if "." in stem for item in _spellings(stem, domain)]
    is_plain = local != name and local.count(".") == 1
    return tuple(dict.fromkeys([name, *meant] if is_plain else [*meant, name]))
