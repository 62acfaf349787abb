"""Keeps a Gateway's policies on a proxy while the connections of its removed listeners drain."""

import asyncio
from collections.abc import Callable, Set

from meshpass._internal.xds.table import Table
from meshpass_istiod.model.services import GatewayRole
from meshpass_istiod.xds.generators.routes.route_configurations import route_configuration

_SECONDS = 60  # longer than Envoy's usual drain time


class DrainingGateways:
    """The Gateways that one proxy has just stopped serving.

    A draining connection keeps its routes but gets the new policies, and so would be left open.
    """

    def __init__(self, has_old_routes: Callable[[], bool], wake: Callable[[], None]) -> None:
        """`has_old_routes` shows a drain that takes longer than usual."""
        self.has_changed = False  # since the last `update`
        self._has_old_routes, self._wake = has_old_routes, wake
        self._served: tuple[GatewayRole, ...] = ()
        self._draining: dict[str, GatewayRole] = {}
        self._timer: asyncio.TimerHandle | None = None
        self._inherited: set[str] | None = None  # the routes that were draining before the stream

    def update(self, served: tuple[GatewayRole, ...]) -> tuple[GatewayRole, ...]:
        """Takes the Gateways that the proxy serves now, and returns those that are draining."""
        names = {item.name for item in served}
        gone = {x.name: x._replace(is_draining=True) for x in self._served if x.name not in names}
        if gone:
            self._wait()
        self._draining = {name: x for name, x in self._draining.items() if name not in names} | gone
        self._served, self.has_changed = served, False
        return tuple(self._draining.values())

    def with_inherited_emptied(
        self, routes: tuple[Table, ...], asked: Set[str], has_policies: Callable[[], bool]
    ) -> tuple[Table, ...]:
        """Empties the routes of listeners that this stream has never served.

        It cannot know whose they were, so it does that if any policy may have protected them.
        """
        names = asked if self._inherited is None else self._inherited
        old = {name for name in names if not any(name in x.resources for x in routes)}
        self._inherited = old if old and (self._inherited or has_policies()) else set()
        emptied = {name: route_configuration(name, ()) for name in self._inherited}
        return (*routes, Table(emptied)) if emptied else routes

    def close(self) -> None:
        if self._timer:
            self._timer.cancel()

    def _wait(self) -> None:
        self.close()
        self._timer = asyncio.get_running_loop().call_later(_SECONDS, self._expire)

    def _expire(self) -> None:
        if self._has_old_routes():
            self._wait()
        else:
            self._draining, self.has_changed = {}, True
            self._wake()
