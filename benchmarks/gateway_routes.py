"""How soon a new HTTPRoute answers on a Gateway that has many, and whether changes fail requests.

Each mesh is installed on a stand-in node of its own, and deploys the Gateway's pod itself.
"""

import http.client
import statistics
import time
from collections.abc import Callable
from contextlib import closing
from typing import Any, NamedTuple

from benchmarks.report import Row, print_progress
from benchmarks.usage import cpu_seconds, resident_mb
from tests.support import chart, upstream
from tests.support.cluster import core, path_of, service
from tests.support.crds import install_gateway_crds
from tests.support.node import Node
from tests.support.node.workloads import deployment
from tests.support.web import traffic
from tests.support.world import World

ROUTES, CHANGES = 1000, 40
_PATHS_EACH, _SERVICES = 10, 20  # The routes share hosts, ten to each, and twenty Services.
_NAMESPACE, _GROUP = "shop", "gateway.networking.k8s.io"
_POLL_SECONDS, _REST_SECONDS, _PATIENCE_SECONDS = 0.002, 1, 600
_STOCK_ENVOY = (
    "values.pilot.env.PILOT_ENABLE_METADATA_EXCHANGE=false",
    "values.pilot.env.PILOT_ENABLE_ALPN_FILTER=false",
    "values.telemetry.enabled=false",
)

Manifest = dict[str, Any]


class _Figures(NamedTuple):
    median_ms: float
    slowest_ms: float
    istiod_cpu_ms: float
    istiod_mb: float
    failed: int
    sent: int


def measure(world: World, routes: int = ROUTES, changes: int = CHANGES) -> list[Row]:
    installers = [_install_ours]
    if upstream.FOLDER:
        installers += [_install_istio, _install_tuned_istio]
    found = []
    for number, install in enumerate(installers):
        side = World(world.folder / str(number))
        with side.cleanup:
            found.append(_Gateway(Node(side), install).figures(routes, changes))
        print_progress(f"side {number + 1} of {len(installers)}", "ms", found[-1].median_ms)
    medians, slowest, cpu, memory, failed, sent = zip(*found, strict=True)
    return [
        Row(f"a new route beside {routes:,}, median of {changes}", "ms", *medians, most_ratio=0.5),
        Row("the slowest of those", "ms", *slowest),
        Row("istiod's CPU for each", "ms", *cpu),
        Row("istiod's memory", "MB", *memory),
        Row("sent while routes come, change and go", "requests", *sent),
        Row("of those, failed", "requests", *failed, most=0),
    ]


def _install_ours(node: Node) -> str:
    """Returns the name of the GatewayClass, as the other installers do."""
    chart.install(node.cluster, "--wait", replicas=1)
    return "meshpass"


def _install_istio(node: Node, *settings: str) -> str:
    settings += ("profile=minimal", "hub=registry.example.com/istio", *_STOCK_ENVOY)
    node.run("istioctl", "install", "--skip-confirmation", *(f"--set={it}" for it in settings))
    return "istio"


def _install_tuned_istio(node: Node) -> str:
    return _install_istio(node, "values.pilot.env.PILOT_DEBOUNCE_AFTER=1ms")


def _host_and_path(number: int) -> tuple[str, str]:
    return f"host{number // _PATHS_EACH}.example.com", f"/path{number % _PATHS_EACH}"


def _route(number: int, backend: int | None = None) -> Manifest:
    """It spells out the defaults, which the project's small CRDs do not add."""
    host, path = _host_and_path(number)
    name = f"backend{number % _SERVICES if backend is None else backend}"
    rule = {
        "matches": [{"path": {"type": "PathPrefix", "value": path}}],
        "backendRefs": [{"group": "", "kind": "Service", "name": name, "port": 80, "weight": 1}],
    }
    parent = {"group": _GROUP, "kind": "Gateway", "name": "edge"}
    spec = {"parentRefs": [parent], "hostnames": [host], "rules": [rule]}
    return _resource("HTTPRoute", f"route{number}", spec)


def _resource(kind: str, name: str, spec: Manifest) -> Manifest:
    return core(kind, name, _NAMESPACE, spec=spec) | {"apiVersion": f"{_GROUP}/v1"}


class _Caller:
    """Keeps one connection, so a listener that drains fails its next request."""

    def __init__(self, node: Node, address: str) -> None:
        self._hub = node.hub
        self._link = http.client.HTTPConnection(address, timeout=10)
        self._link.auto_open = False  # It would connect from outside the node's network.

    def status_of(self, number: int) -> int:
        """Returns 0 if there was no answer."""
        host, path = _host_and_path(number)
        try:
            if not self._link.sock:
                self._hub.call(self._link.connect)
            self._link.request("GET", path, headers={"host": host})
            reply = self._link.getresponse()
            reply.read()
        except (OSError, http.client.HTTPException):
            self._link.close()
            return 0
        return reply.status

    def close(self) -> None:
        self._link.close()


class _Gateway:
    def __init__(self, node: Node, install: Callable[[Node], str]) -> None:
        self._node, self._cluster = node, node.cluster
        install_gateway_crds(node.cluster)
        listener = {"name": "http", "port": 80, "protocol": "HTTP"}
        listener |= {"allowedRoutes": {"namespaces": {"from": "Same"}}}
        spec = {"gatewayClassName": install(node), "listeners": [listener]}
        node.apply(
            core("Namespace", _NAMESPACE, None),
            *deployment("app", _NAMESPACE),
            gateway := _resource("Gateway", "edge", spec),
        )
        node.ready_pods(_NAMESPACE, {f"{_GROUP}/gateway-name": "edge"})
        (istiod,) = node.ready_pods(chart.HOME, {"istio.io/rev": "default"})
        self._istiod_pid = istiod.containers["discovery"].process.inner_pid

        def addresses() -> Any:
            status = node.cluster.get(f"{path_of(gateway)}/edge").get("status", {})
            return [it["value"] for it in status.get("addresses", ()) if it["type"] == "IPAddress"]

        (self._address,) = node.until(addresses, "the Gateway's address")

    def figures(self, routes: int, changes: int) -> _Figures:
        for number in range(_SERVICES + changes):
            self._cluster.apply(service(f"backend{number}", _NAMESPACE, selector={"app": "app"}))
        with closing(self._caller()) as caller, closing(self._caller()) as steady:
            self._fill(caller, routes)
            # Every other new route has a new host, and the rest join a host that has routes.
            new = [routes + _PATHS_EACH * (step // 2) + step % 2 for step in range(changes)]
            # The first route's backend changes under these requests.
            turns = (0 if n % 2 else n // 2 % routes for n in range(10**9))
            with traffic(lambda: steady.status_of(next(turns))) as statuses:
                before = cpu_seconds(self._istiod_pid)
                times, early = zip(*(self._add(caller, number) for number in new), strict=True)
                cpu = cpu_seconds(self._istiod_pid) - before
                for step, number in enumerate(new):
                    self._move_first_route(backend=_SERVICES + step)
                    self._cluster.delete(_route(number))
                    self._node.until(lambda number=number: caller.status_of(number) == 404)
        failed = sum(early) + sum(status != 200 for status in statuses)
        return _Figures(
            *(statistics.median(times) * 1000, max(times) * 1000, cpu / changes * 1000),
            *(resident_mb(self._istiod_pid), failed, len(statuses)),
        )

    def _caller(self) -> _Caller:
        return _Caller(self._node, self._address)

    def _fill(self, caller: _Caller, routes: int) -> None:
        """Returns when every route answers and has its status, so that istiod is at rest."""
        for route in map(_route, range(routes)):
            self._cluster.call("POST", path_of(route), route)
        for number in range(routes):
            self._node.until(lambda number=number: caller.status_of(number) == 200)

        def all_have_a_status() -> bool:
            time.sleep(_REST_SECONDS)
            items = self._cluster.get(path_of(_route(0)))["items"]
            return all(item.get("status", {}).get("parents") for item in items)

        self._node.until(all_have_a_status, "the routes' status", within=_PATIENCE_SECONDS)

    def _add(self, caller: _Caller, number: int) -> tuple[float, int]:
        """The seconds from the start of the API call to a 200, and the errors other than 404."""
        time.sleep(_REST_SECONDS)
        route, errors, began = _route(number), 0, time.monotonic()
        self._cluster.call("POST", path_of(route), route)
        while (status := caller.status_of(number)) != 200:
            assert time.monotonic() < began + _PATIENCE_SECONDS, status
            errors += status != 404
            time.sleep(_POLL_SECONDS)
        return time.monotonic() - began, errors

    def _move_first_route(self, backend: int) -> None:
        """To a Service that no route has named yet."""
        route = _route(0, backend)
        self._cluster.call("PATCH", f"{path_of(route)}/route0", {"spec": route["spec"]})
