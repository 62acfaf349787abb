"""Decides when new policies are served: once their issuers' keys are here, or nearly at once.

Served without its keys, an issuer's good tokens are refused until they arrive.
"""

import asyncio
from collections.abc import Callable

from meshpass._internal.durations import parse_duration
from meshpass_istiod.ca.revocation.revocation_list import Account
from meshpass_istiod.config.mesh.settings import MeshConfig
from meshpass_istiod.config.request_authentication.spec import KeySource, RequestAuthentication
from meshpass_istiod.config.resources import Config
from meshpass_istiod.translate.authz.selection import PolicyIndex
from meshpass_istiod.xds.server.issuer_keys import IssuerKeys

_WAIT_AT_START = 5.0  # proxies keep what they have meanwhile
_WAIT_LATER = 0.3  # a DENY may be waiting too


class JwksGate:
    """Holds back changed policies for a short time, until their issuers' JWKS have arrived."""

    def __init__(self, keys: IssuerKeys, wake: Callable[[], None]) -> None:
        self._keys = keys
        self._wake = wake
        self._access: PolicyIndex | None = None
        self._sources: dict[KeySource, float] = {}  # of `_access`
        self._deadline: asyncio.TimerHandle | None = None
        self._is_overdue = False

    def current(
        self, policies: Config, mesh: MeshConfig, revoked: frozenset[Account]
    ) -> PolicyIndex | None:
        """The same object for as long as nothing has changed. None while the first waits."""
        last, held = self._access, self._keys.held.value
        if (
            last
            and last.config is policies
            and last.mesh is mesh
            and last.keys is held
            and last.revoked is revoked
        ):
            return last
        sources = _sources_in(policies)
        if sources.keys() - self._sources.keys() - held.keys() and not self._is_overdue:
            self._keys.want(self._sources | sources)
            self._deadline = self._deadline or asyncio.get_running_loop().call_later(
                _WAIT_LATER if last else _WAIT_AT_START, self._give_up
            )
            return last
        if self._deadline:
            self._deadline.cancel()
        self._deadline, self._is_overdue = None, False
        self._keys.want(sources)
        self._access, self._sources = PolicyIndex(policies, mesh, held, revoked), sources
        return self._access

    def _give_up(self) -> None:
        self._is_overdue = True
        self._wake()


def _sources_in(policies: Config) -> dict[KeySource, float]:
    rules = (rule for item in policies.all(RequestAuthentication) for rule in item.spec.jwt_rules)
    return {source: parse_duration(rule.timeout) for rule in rules if (source := rule.key_source)}
