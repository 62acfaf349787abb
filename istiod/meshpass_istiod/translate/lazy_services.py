"""The services of a scope that imports the whole mesh, each found when it is first asked for."""

from collections.abc import Callable, Iterable, Iterator, MutableMapping
from typing import Any

from meshpass_istiod.model.services import Service
from meshpass_istiod.translate.service_directory import ServiceDirectory


class LazyServices(MutableMapping[str, Service]):
    """Maps hosts to services. Only iterating it, or taking its length, reads them all."""

    def __init__(
        self, directory: ServiceDirectory, visible: Callable[[Iterable[Service]], list[Service]]
    ) -> None:
        self._directory, self._visible = directory, visible
        self._found: dict[str, Service] = {}

    def get(self, host: str, default: Any = None) -> Any:
        if (found := self._found.get(host)) is None:
            if not self._directory.defines(host):
                return default
            if not (visible := self._visible(self._directory.with_hosts({host}))):
                return default
            found = self._found[host] = visible[0]
        return found

    def __getitem__(self, host: str) -> Service:
        if (found := self.get(host)) is None:
            raise KeyError(host)
        service: Service = found
        return service

    def __setitem__(self, host: str, service: Service) -> None:
        self._found[host] = service

    def __delitem__(self, host: str) -> None:
        del self._found[host]

    def __iter__(self) -> Iterator[str]:
        found: dict[str, Service] = {}
        for service in self._visible(self._directory.in_namespaces({"*"})):
            found.setdefault(service.host, service)
        self._found = found | self._found  # equal ones stay the same objects, for the caches
        return iter(found)

    def __len__(self) -> int:
        return sum(1 for _ in self)
