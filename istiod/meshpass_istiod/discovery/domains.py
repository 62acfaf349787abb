"""The names by which a request may call a service."""

from collections.abc import Iterable

from meshpass_istiod.model.services import Service


def other_names(service: Service, namespace: str, domain: str) -> list[str]:
    """Besides its host, as a client in `namespace` can write them."""
    host = service.host
    names = [f"{host}."]
    if (local := host.removesuffix(f".svc.{domain}")) != host:
        name, _, owner = local.partition(".")
        names += [name, local, f"{local}.svc"] if owner == namespace else [local, f"{local}.svc"]
    if service.resolution == "NONE" and service.short_name and not service.alias_for:
        names += [f"*.{name}" for name in (host, *names)]  # a headless service's pods
    for address in service.addresses:
        if "/" not in address:
            names.append(as_domain(address))
    return names


class Domains:
    """Hands out each domain once, as Envoy rejects one that stands twice."""

    def __init__(self, hosts: Iterable[str]) -> None:
        # A host outranks another's short name or address.
        self._taken = set(map(as_domain, hosts))

    def claim(self, host: str, others: Iterable[str] = ()) -> tuple[str, ...]:
        granted = [as_domain(host)]
        for name in others:
            if name not in self._taken:
                self._taken.add(name)
                granted.append(name)
        return tuple(granted)


def as_domain(host: str) -> str:
    return f"[{host.lower()}]" if ":" in host else host
