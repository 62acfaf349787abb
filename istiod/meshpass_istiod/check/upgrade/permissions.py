"""The permissions that istiod needs after the upgrade from Meshpass 0.1.0, and did not before."""

from collections.abc import Iterator

from meshpass_istiod.authn import join_records
from meshpass_istiod.ca.keys import jwt_keys
from meshpass_istiod.ca.revocation import revocation_list
from meshpass_istiod.ca.trust_bundle.federation import store
from meshpass_istiod.check.inputs.inventory import Inventory
from meshpass_istiod.check.inputs.roles import allows, roles_of
from meshpass_istiod.check.objects import CheckedObject, value_at
from meshpass_istiod.check.target import CheckTarget
from meshpass_istiod.check.upgrade.settings import EARLIER_VERSION
from meshpass_istiod.config.conversion import mappings_in
from meshpass_istiod.config.diagnostics import Code, Diagnostic, Severity
from meshpass_istiod.config.kinds import GATEWAY_API_GROUP
from meshpass_istiod.credentials import client_ca_sources
from meshpass_istiod.inject.registration import MUTATING
from meshpass_istiod.kube import kinds
from meshpass_istiod.kube.objects import VARIABLES_MAP
from meshpass_istiod.settings.environment import revised
from meshpass_istiod.sources import claim_record

_ACCOUNT = ("spec", "template", "spec", "serviceAccountName")
_WRITE, _FOLLOW = ("get", "update"), ("get", "list", "watch", "update")
_FIX = "apply the new chart's templates/rbac.yaml first, or add these to your own role"


def permission_problems(
    inventory: Inventory, target: CheckTarget, istiod: CheckedObject
) -> Iterator[Diagnostic]:
    """`istiod` is its Deployment. A role of Helm's is left out, as the upgrade replaces it."""
    account = str(value_at(istiod.content, *_ACCOUNT) or "default")
    roles = [role for _, role in roles_of(inventory, (target.namespace, account), target.namespace)]
    # With no role that reads the revocations, not all of the account's roles were seen.
    own = [x for x in roles if allows(x, ["watch"], "configmaps", [revocation_list.PLACE.name])]
    if not own or any(x.labels.get("app.kubernetes.io/managed-by") == "Helm" for x in own):
        return
    yield from _for_gateway_api(inventory, account, own[0], roles)
    if any(x.get("name") == "INJECTION_WEBHOOK_CONFIG_NAME" for x in mappings_in(istiod.content)):
        yield from _for_injectors(account, own[0], roles)
        yield from _for_variables(revised(VARIABLES_MAP, target.revision), account, own[0], roles)
    federation = store.PLACE._replace(name=revised(store.PLACE.name, target.revision))
    for place, verbs, effect in (
        (revocation_list.BACKUP_PLACE, _FOLLOW, "istiod may never get ready"),
        (revocation_list.PLACE, _FOLLOW, "istiod may never get ready"),
        (jwt_keys.PLACE, _FOLLOW, "istiod will sign no JWT-SVIDs"),
        (join_records.PLACE, _WRITE, "istiod will take no join tokens"),
        (federation, _FOLLOW, "federated bundles will not outlast a restart"),
        (client_ca_sources.PLACE, _FOLLOW, "istiod cannot record gateways' client CAs"),
        (claim_record.PLACE, _FOLLOW, "an edited resource can take a host when istiod restarts"),
    ):
        resource, name = place.kind.plural, place.name
        if lacking := [
            x for x in verbs if not any(allows(r, [x], resource, [name]) for r in roles)
        ]:
            kind = "Secret" if place.kind == kinds.SECRETS else "ConfigMap"
            is_vital = place in (revocation_list.PLACE, revocation_list.BACKUP_PLACE)
            yield own[0].problem(
                Code.UPGRADE_CHANGE,
                ("rules",),
                f"the account {account} lacks {', '.join(lacking)} on the {kind} {name},"
                f" so after the upgrade from {EARLIER_VERSION} {effect}",
                _FIX,
                severity=Severity.ERROR if is_vital else Severity.WARNING,
            )


def _for_injectors(
    account: str, own: CheckedObject, roles: list[CheckedObject]
) -> Iterator[Diagnostic]:
    if not all(
        any(allows(role, [verb], MUTATING.plural, ["*"], MUTATING.group) for role in roles)
        for verb in ("list", "watch")
    ):
        yield own.problem(
            Code.UPGRADE_CHANGE,
            ("rules",),
            f"the account {account} cannot watch all {MUTATING.plural},"
            f" so after the upgrade from {EARLIER_VERSION} 'meshpass status' will report an error",
            _FIX,
        )


def _for_variables(
    name: str, account: str, own: CheckedObject, roles: list[CheckedObject]
) -> Iterator[Diagnostic]:
    wide = [role for role in roles if role.key.kind == "ClusterRole"]
    if lacking := [
        x for x in _FOLLOW if not any(allows(r, [x], "configmaps", [name]) for r in wide)
    ]:
        yield own.problem(
            Code.UPGRADE_CHANGE,
            ("rules",),
            f"the account {account} lacks {', '.join(lacking)} on the ConfigMap {name} in every"
            f" namespace, so after the upgrade from {EARLIER_VERSION} a pod that gets variables"
            " from a ProxyConfig will not start",
            _FIX,
        )


def _for_gateway_api(
    inventory: Inventory, account: str, own: CheckedObject, roles: list[CheckedObject]
) -> Iterator[Diagnostic]:
    def may_watch(plural: str) -> bool:
        return all(
            any(allows(role, [verb], plural, ["*"], GATEWAY_API_GROUP) for role in roles)
            for verb in ("list", "watch")
        )

    installed = (kind.plural for kind in inventory.installed if kind.group == GATEWAY_API_GROUP)
    if lacking := sorted(plural for plural in installed if not may_watch(plural)):
        yield own.problem(
            Code.UPGRADE_CHANGE,
            ("rules",),
            f"the account {account} cannot watch the Gateway API's {', '.join(lacking)},"
            f" so after the upgrade from {EARLIER_VERSION} istiod will serve none of that API",
            "apply the new chart's rbac.yaml first, or set PILOT_ENABLE_GATEWAY_API=false",
            severity=Severity.WARNING,
        )
