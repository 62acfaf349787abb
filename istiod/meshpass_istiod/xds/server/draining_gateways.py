"""Keeps a Gateway's policies on a proxy while the connections of its removed listeners drain."""

import asyncio
from collections.abc import Callable

from meshpass_istiod.model.services import GatewayRole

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

    def update(self, served: tuple[GatewayRole, ...]) -> tuple[GatewayRole, ...]:
        """Takes the Gateways that the proxy serves now, and returns those that are draining."""
        names = {item.name for item in served}
        gone = {x.name: x._replace(is_draining=True) for x in self._served if x.name not in names}
        if gone:
            self._wait()
        self._draining = {name: x for name, x in self._draining.items() if name not in names} | gone
        self._served, self.has_changed = served, False
        return tuple(self._draining.values())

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
