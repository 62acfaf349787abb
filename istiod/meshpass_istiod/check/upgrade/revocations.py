"""What the upgrade from Meshpass 0.1.0 changes for revoked workloads, and for those who revoke."""

from collections.abc import Iterator

from meshpass._internal.errors import MeshpassError
from meshpass_istiod.ca import ledger
from meshpass_istiod.ca.revocation.revocation_list import PLACE, RevocationList
from meshpass_istiod.check.inputs.inventory import Inventory
from meshpass_istiod.check.inputs.roles import RBAC_GROUP, allows
from meshpass_istiod.check.objects import texts_at
from meshpass_istiod.check.target import CheckTarget
from meshpass_istiod.check.upgrade.settings import EARLIER_VERSION
from meshpass_istiod.config.diagnostics import Code, Diagnostic
from meshpass_istiod.config.resources import Key
from meshpass_istiod.replicas import status_store


def revocations_map(target: CheckTarget) -> Key:
    return Key("ConfigMap", target.namespace, PLACE.name)


def revocation_problems(inventory: Inventory, target: CheckTarget) -> Iterator[Diagnostic]:
    yield from _revoked_workloads(inventory, target)
    yield from _revokers_roles(inventory, target)


def _revokers_roles(inventory: Inventory, target: CheckTarget) -> Iterator[Diagnostic]:
    roles = [x for x in inventory.of("Role", RBAC_GROUP) if x.key.namespace == target.namespace]
    for role in (*roles, *inventory.of("ClusterRole", RBAC_GROUP)):
        # A role that reads no status, such as a controller's, cannot run the command at all.
        if (
            allows(role, ["update"], "configmaps", [PLACE.name])
            and allows(role, ["get"], "configmaps", [status_store.NAME])
            and not allows(role, ["get"], "configmaps", [ledger.PLACE.name])
        ):
            yield role.problem(
                Code.UPGRADE_CHANGE,
                ("rules",),
                f"after the upgrade from {EARLIER_VERSION}, 'meshpass ca revoke' needs --force"
                " with this role alone, as it cannot tell whether the mesh knows an identity",
                f"let it get service accounts and the ConfigMap {ledger.PLACE.name}",
            )


def _revoked_workloads(inventory: Inventory, target: CheckTarget) -> Iterator[Diagnostic]:
    for item in inventory.of("ConfigMap"):
        text = texts_at(item.content, "data").get(PLACE.key)
        if item.key != revocations_map(target) or text is None:
            continue
        try:
            listed = RevocationList.parse(text.encode(), PLACE.key)
        except MeshpassError as error:
            yield item.problem(Code.UNREADABLE_FILE, ("data",), error.cause)
            continue
        for identity in sorted(listed.revoked):
            yield item.problem(
                Code.UPGRADE_NOTE,
                ("data",),
                f"{identity} is revoked, so it gets no calls"
                f" after the upgrade from {EARLIER_VERSION}",
                "if it should, run 'meshpass ca revoke --undo'",
            )
