"""Decides which proxies may use the Secret that a DestinationRule's `credentialName` names."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import takewhile
from typing import NamedTuple

from meshpass_istiod.config import claims
from meshpass_istiod.config.destination_rule.client_tls import ClientTls
from meshpass_istiod.config.destination_rule.spec import DestinationRule
from meshpass_istiod.config.diagnostics import Code, Diagnostic, Severity
from meshpass_istiod.config.fields import is_exported
from meshpass_istiod.config.gateway.spec import Gateway
from meshpass_istiod.config.mesh.settings import MeshConfig
from meshpass_istiod.config.resources import Config, ConfigResource, Key


def tls_with_credentials(rule: DestinationRule) -> list[ClientTls]:
    return [policy.tls for policy in rule.policies() if policy.tls and policy.tls.credential]


def unselected_sidecars(config: Config) -> Iterator[Diagnostic]:
    """Reports each rule whose credential only gateways get. Without a Gateway, nobody does."""
    severity = Severity.NOTE if config.all(Gateway) else Severity.WARNING
    for rule in config.all(DestinationRule):
        if tls_with_credentials(rule.spec) and not rule.spec.workload_selector:
            yield Code.CREDENTIAL_UNUSABLE.at(
                rule.key,
                (),
                "without a workloadSelector, only gateways get tls.credentialName",
                effect="a sidecar's own connections to this host are refused",
            )._replace(severity=severity)


class _User(NamedTuple):
    """A resource that names a key pair."""

    key: Key
    export_to: tuple[str, ...]
    is_edited: bool
    since: float


class KeyPairOwners:
    """Says which namespace's rules may have a shared gateway present each key pair.

    Otherwise one namespace could call any server with the client certificate of another.
    """

    def __init__(self, config: Config, mesh: MeshConfig) -> None:
        self._root = mesh.root_namespace
        self._users: defaultdict[str, list[_User]] = defaultdict(list)  # by name, oldest first
        users: list[ConfigResource[DestinationRule] | ConfigResource[Gateway]]
        users = [*config.all(Gateway), *config.all(DestinationRule)]
        for user in sorted(users, key=lambda item: item.created):
            if isinstance(spec := user.spec, Gateway):
                ended = (server.termination for server in spec.servers)
                names = {name for tls in ended if tls for name in tls.credentials}
                export_to: tuple[str, ...] = ("*",)
            else:
                names = {x.credential for x in tls_with_credentials(spec) if x.mode == "MUTUAL"}
                default = mesh.default_destination_rule_export_to
                export_to = (".",) if spec.workload_selector else spec.export_to or default
            for name in names:
                since = user.since(claims.key_pair(name))
                self._users[name].append(_User(user.key, export_to, user.is_edited, since))
        for named in self._users.values():
            named.sort(key=lambda item: item.since)

    def rival_of(self, author: str, name: str, gateway_namespace: str) -> Key | None:
        """Returns the resource that keeps the namespace `author` from using this key pair."""
        trusted = (gateway_namespace, self._root)
        if author in trusted:
            return None
        users = [
            item
            for item in self._users.get(name, ())
            if is_exported(item.export_to, item.key.namespace, gateway_namespace)
        ]
        others = [item.key for item in users if item.key.namespace != author]
        if owner := next((key for key in others if key.namespace in trusted), None):
            return owner
        # Unless istiod saw its claim made, an edited resource may have made it at any time.
        older = takewhile(lambda item: item.key.namespace == author, users)
        return others[0] if others and all(item.is_edited for item in older) else None
