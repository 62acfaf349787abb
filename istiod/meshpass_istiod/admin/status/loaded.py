"""What one proxy has loaded on demand, read from its stream."""

from collections.abc import Iterable, Iterator

from meshpass._internal.addresses import Address
from meshpass._internal.clock import format_time
from meshpass._internal.xds import type_urls
from meshpass._internal.xds.on_demand import loader, plan
from meshpass_istiod.admin.status.facts import Called, Destination, Loaded
from meshpass_istiod.xds.server.push_stream import Stream

_LONGEST_HOST = 255  # an application chooses it


def loaded_by(stream: Stream, *, in_detail: bool = False) -> Loaded | None:
    """Returns None for a stream that has been sent no configuration."""
    if not stream.served:
        return None
    if not stream.on_demand:
        return Loaded(on_demand=False, reason=stream.why_everything)
    tables = stream.tables(type_urls.CLUSTER) or ()
    clusters = _destinations(name for table in tables for name in table.resources)
    loaded = Loaded(on_demand=True, services=len({item.host for item in clusters}))
    if in_detail:
        loaded.clusters = clusters
        loaded.called = sorted(called_by(stream.on_demand), key=lambda item: (item.host, item.port))
        loaded.whole_ports = stream.on_demand.whole
        loaded.copy = stream.copy.version if stream.copy else None
    return loaded


def called_by(on_demand: loader.Loader) -> Iterator[Called]:
    """Yields what the application has called, but for what was dropped as unused since."""
    for item in on_demand.loaded():
        if not item.is_dormant and (place := _place_of(item)):
            host, port = place
            yield Called(
                host[:_LONGEST_HOST],
                port,
                item.is_known,
                format_time(item.since),
                _destinations(item.clusters),
            )


def _place_of(item: plan.Loaded) -> tuple[str, int] | None:
    if item.kind == "cluster":
        return next(((found.host, found.port) for found in _destinations([item.name])), None)
    if item.kind == "address":
        return Address.parse(item.name)
    port, _, host = item.name.partition("/")
    return host, _port_in(port)


def _destinations(clusters: Iterable[str]) -> list[Destination]:
    """Leaves out the clusters that are no service's, such as the one for passthrough."""
    fields = (name.split("|", 3) for name in clusters if name.startswith("outbound|"))
    whole = (item for item in fields if len(item) == 4)
    return sorted({Destination(host, _port_in(port), subset) for _, port, subset, host in whole})


def _port_in(text: str) -> int:
    """Returns 0 for what is no port, as a proxy may ask for a cluster of any name."""
    return int(text) if text.isascii() and text.isdigit() and len(text) <= 5 else 0
