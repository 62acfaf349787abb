"""What a cluster's RBAC roles allow."""

from collections.abc import Collection, Iterator

from meshpass_istiod.check.inputs.inventory import Inventory
from meshpass_istiod.check.objects import CheckedObject, list_at, value_at
from meshpass_istiod.kube.kinds import Kind

RBAC_GROUP = "rbac.authorization.k8s.io"
RBAC_KINDS = {
    name: Kind(f"{RBAC_GROUP}/v1", f"{name.lower()}s")
    for name in ("Role", "RoleBinding", "ClusterRole", "ClusterRoleBinding")
}
_ACCOUNTS = "system:serviceaccounts"


def allows(
    role: CheckedObject,
    verbs: Collection[str],
    resource: str,
    names: Collection[str],
    group: str = "",
) -> bool:
    """Says whether it allows one of the verbs on one of these objects."""

    def texts(rule: object, field: str) -> set[str]:
        return set(map(str, list_at(rule, field)))

    return any(
        texts(rule, "apiGroups") & {group, "*"}
        and texts(rule, "resources") & {resource, "*"}
        and texts(rule, "verbs") & {*verbs, "*"}
        and (texts(rule, "resourceNames") or set(names)).intersection(names)
        for rule in list_at(role.content, "rules")
    )


def roles_of(
    inventory: Inventory, account: tuple[str, str], namespace: str
) -> Iterator[tuple[CheckedObject, CheckedObject]]:
    """Yields each binding and role that give a service account permissions in that namespace."""

    def applying(kind: str) -> list[CheckedObject]:
        local = (x for x in inventory.of(kind, RBAC_GROUP) if x.key.namespace == namespace)
        return [*local, *inventory.of(f"Cluster{kind}", RBAC_GROUP)]

    roles = {(role.key.kind, role.key.name): role for role in applying("Role")}
    for binding in applying("RoleBinding"):
        kind, name = (str(value_at(binding.content, "roleRef", x)) for x in ("kind", "name"))
        if (role := roles.get((kind, name))) and _binds(binding, *account):
            yield binding, role


def _binds(binding: CheckedObject, namespace: str, account: str) -> bool:
    names = {
        "User": {f"system:serviceaccount:{namespace}:{account}"},
        "Group": {_ACCOUNTS, f"{_ACCOUNTS}:{namespace}", "system:authenticated"},
    }
    for subject in list_at(binding.content, "subjects"):
        kind, name = (str(value_at(subject, field)) for field in ("kind", "name"))
        home = value_at(subject, "namespace") or binding.key.namespace
        is_itself = (kind, home, name) == ("ServiceAccount", namespace, account)
        if is_itself or name in names.get(kind, ()):
            return True
    return False
