"""The services that discovery would know."""

from bisect import bisect
from collections import defaultdict
from collections.abc import Iterable, Iterator

import msgspec

from meshpass_istiod.check.objects import CheckedObject
from meshpass_istiod.config.conversion import InvalidError, convert
from meshpass_istiod.config.diagnostics import Code, Diagnostic
from meshpass_istiod.config.fields import Labels, PortNumber, is_ip
from meshpass_istiod.config.suggestions import did_you_mean
from meshpass_istiod.kube.objects import Pod
from meshpass_istiod.model.catalog import Catalog
from meshpass_istiod.model.instances import Instance
from meshpass_istiod.model.kube_services import definition_of_service, warnings_about_service
from meshpass_istiod.model.pod_addresses import PodAddresses, PodPort
from meshpass_istiod.model.services import Service, ServiceKey, end_of_aliases

_NEIGHBOURS = 8
_LONG_AGO = "2000-01-01T00:00:00Z"


class _ServicePort(msgspec.Struct, rename="camel"):
    port: PortNumber
    name: str = ""
    app_protocol: str = ""
    target_port: int | str = 0


class _ServiceSpec(msgspec.Struct, rename="camel"):
    ports: tuple[_ServicePort, ...] = ()
    selector: Labels = {}
    external_name: str = ""
    cluster_ips: tuple[str, ...] = msgspec.field(default=(), name="clusterIPs")
    cluster_ip: str = msgspec.field(default="", name="clusterIP")


def put_service(catalog: Catalog, item: CheckedObject, domain: str) -> Iterator[Diagnostic]:
    """A file's Service is filled in as the API server would."""
    try:
        spec = convert(given := item.content.get("spec", {}), _ServiceSpec, "spec")
    except InvalidError as error:
        yield item.placed(error.finding.recoded(Code.NOT_CHECKED, "it was not checked further"))
        return
    metadata = {
        "namespace": item.key.namespace,
        "name": item.key.name,
        "annotations": item.annotations,
        "labels": item.labels,
        "creationTimestamp": _LONG_AGO
        if item.file
        else item.content["metadata"].get("creationTimestamp", _LONG_AGO),
    }
    addresses = [text for text in spec.cluster_ips or [spec.cluster_ip] if is_ip(text)]
    filled = given | {"externalName": spec.external_name, "clusterIPs": addresses, "ipFamilies": ()}
    stored = {"metadata": metadata, "spec": filled}
    catalog.put_definition(item.key, definition_of_service(stored, domain))
    yield from map(item.placed, warnings_about_service(stored))


def pod_addresses(catalog: Catalog, pods: Iterable[CheckedObject]) -> PodAddresses:
    """Finds a cluster's pods by the Services' selectors, as no EndpointSlices are read."""
    ports: dict[ServiceKey, list[PodPort]] = {}
    for item in (item for item in pods if not item.file):
        pod = Instance.of_pod(item.key.namespace, Pod.of(item.content), "")
        for port in catalog.inbound_ports(pod.workload, ()):
            listed = ports.setdefault((item.key.namespace, port.service), [])
            listed += (PodPort(address, port.number) for address in pod.addresses)
    found = PodAddresses()
    for key, listed in ports.items():
        if catalog.services[key].short_name:
            found.put(key, catalog.services[key], listed)
    return found


class Spellings:
    """Finds a near name among thousands. A slip leaves a name's start or its end as it was."""

    def __init__(self, names: Iterable[str]) -> None:
        self._forwards = sorted(set(names))
        self._backwards = sorted(name[::-1] for name in self._forwards)

    def did_you_mean(self, name: str) -> str:
        by_end = (item[::-1] for item in _around(name[::-1], self._backwards))
        return did_you_mean(name, {*_around(name, self._forwards), *by_end})


def _around(name: str, names: list[str]) -> list[str]:
    place = bisect(names, name)
    return names[max(place - _NEIGHBOURS, 0) : place + _NEIGHBOURS]


class Hosts:
    def __init__(self, services: Iterable[Service], domain: str) -> None:
        self._suffix = f".svc.{domain}"
        self._by_host: defaultdict[str, list[Service]] = defaultdict(list)
        self._by_first_label: defaultdict[str, list[str]] = defaultdict(list)
        names: defaultdict[str, list[str]] = defaultdict(list)
        for service in services:
            self._by_host[service.host].append(service)
            first, _, rest = service.host.partition(".")
            self._by_first_label[first].append(service.host)
            names[rest].append(first)
        self._spellings = {rest: Spellings(firsts) for rest, firsts in names.items()}

    def __getitem__(self, host: str) -> list[Service]:
        return self._by_host.get(host, [])

    def is_kubernetes(self, host: str) -> bool:
        return host.endswith(self._suffix)

    def target_of(self, host: str) -> str:
        return end_of_aliases(host, lambda name: next(iter(self[name]), None))

    def suggestion_for(self, host: str) -> str:
        for full in (f"{host}{self._suffix}", f"{host.removesuffix('.svc')}{self._suffix}"):
            if self[full]:
                return f"a name with a dot is not completed; write {full}"
        first, _, rest = host.partition(".")
        if rest in self._spellings and (near := self._spellings[rest].did_you_mean(first)):
            return near.replace("?", f".{rest}?")
        if self.is_kubernetes(host):
            elsewhere = filter(self.is_kubernetes, self._by_first_label.get(first, ()))
            return next((f"did you mean {other}?" for other in elsewhere), "")
        return did_you_mean(host, self._by_first_label.get(first, [])[:100]) or "add a ServiceEntry"
