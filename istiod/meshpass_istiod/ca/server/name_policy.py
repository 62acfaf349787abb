"""Decides which DNS names a workload's certificate gets."""

import re
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass

from meshpass._internal.dns_names import covers
from meshpass._internal.watched import Watched
from meshpass_istiod.authn.caller import Caller
from meshpass_istiod.ca.server.refusals import Cause, RefusalError
from meshpass_istiod.ca.server.service_names import ServiceSelectors
from meshpass_istiod.config.mesh.settings import MeshConfig

# Other revisions share the root, and one may be installed while the certificate is valid.
_ISTIOD_SERVICE = re.compile(r"istiod(-.*)?|istio-pilot|\*")


@dataclass(frozen=True)
class NamePolicy:
    """A name comes from the credential's grant, the mesh's settings, or a Service of the pod."""

    mesh: Watched[MeshConfig]
    services: ServiceSelectors | None
    domain: str  # the cluster's DNS suffix
    istiod_hosts: Callable[[], Awaitable[Sequence[str]]]  # of every replica and revision
    istiod_namespaces: tuple[str, ...]

    async def names_for(self, caller: Caller, asked: Sequence[str]) -> tuple[str, ...]:
        """Returns the granted names and then those asked for, or refuses all for one of them."""
        names = tuple(dict.fromkeys((*caller.grant.dns_names, *asked)))
        hosts = await self.istiod_hosts()
        if taken := [name for name in names if self._is_istiods(name, hosts)]:
            raise RefusalError(
                Cause.NAME, f"no workload may have {', '.join(taken)}: it would pass for istiod"
            )
        if refused := [name for name in asked if not await self._may_have(caller, name)]:
            raise RefusalError(
                Cause.NAME,
                f"{caller.identity} may not have {', '.join(refused)}: a DNS name must be that of "
                "a Service that selects the pod, or be in the mesh's dnsNameGrants",
            )
        return names

    def _is_istiods(self, name: str, hosts: Sequence[str]) -> bool:
        service, _, rest = name.partition(".")
        if _ISTIOD_SERVICE.fullmatch(service) and any(
            rest in (namespace, *self._suffixes(namespace)) for namespace in self.istiod_namespaces
        ):
            return True
        return any(covers(name, host) or covers(host, name) for host in hosts)

    async def _may_have(self, caller: Caller, name: str) -> bool:
        if any(covers(granted, name) for granted in caller.grant.dns_names):
            return True
        if any(grant.allows(caller.identity, name) for grant in self.mesh.value.dns_name_grants):
            return True
        service, _, rest = name.partition(".")
        if self.services and caller.pod and rest in self._suffixes(caller.identity.namespace):
            return await self.services.selects(service, caller)
        return False

    def _suffixes(self, namespace: str) -> tuple[str, str]:
        return f"{namespace}.svc", f"{namespace}.svc.{self.domain}"
