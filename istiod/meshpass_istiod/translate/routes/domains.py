"""The names by which a request may call a service."""

from collections import Counter
from itertools import chain

from meshpass_istiod.ir.routes import as_domain
from meshpass_istiod.model.services import Service
from meshpass_istiod.xds.generators.routes.route_configurations import VirtualHost, narrowed


def domains_of(service: Service, namespace: str, domain: str) -> tuple[str, ...]:
    return as_domain(service.host), *other_names(service, namespace, domain)


def other_names(service: Service, namespace: str, domain: str) -> list[str]:
    """Returns the names besides its host by which a client in `namespace` can call the service."""
    host = service.host
    names = [f"{host}."]
    if is_neighbour(service, namespace, domain):
        names.append(host.partition(".")[0])
    # The catch-all has *, and Envoy would reject all of a port's routes over a second one.
    if (local := host.removesuffix(f".svc.{domain}")) not in (host, "*"):
        names += [local, f"{local}.svc"]
    if service.is_headless:
        names += [f"*.{name}" for name in (host, *names)]  # a headless service's pods
    for address in service.addresses:
        if "/" not in address:
            names.append(as_domain(address))
    return names


def is_neighbour(service: Service, namespace: str, domain: str) -> bool:
    """Says whether a client in `namespace` may call it by its first label alone."""
    label, _, rest = service.host.partition(".")
    return label != "*" and rest == f"{namespace}.svc.{domain}"


def without_clashes(hosts: list[VirtualHost]) -> list[VirtualHost]:
    """Gives each domain to one virtual host, as Envoy rejects duplicates.

    The virtual host whose own host it is wins, and otherwise the earlier one.
    """
    claims = list(chain.from_iterable(host.domains for host in hosts))
    if len(set(claims)) == len(claims):
        return hosts
    contested = {name for name, count in Counter(claims).items() if count > 1}
    taken = contested.intersection(host.domains[0] for host in hosts)

    def settled(host: VirtualHost) -> VirtualHost:
        own, *others = host.domains
        granted = [name for name in dict.fromkeys(others) if name not in taken]
        taken.update(granted)
        return narrowed(host, (own, *granted))

    return [host if contested.isdisjoint(host.domains) else settled(host) for host in hosts]
