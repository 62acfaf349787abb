"""What a cluster's RBAC roles allow."""

from collections.abc import Collection

from meshpass_istiod.check.objects import CheckedObject, list_at
from meshpass_istiod.kube.kinds import Kind

RBAC_GROUP = "rbac.authorization.k8s.io"
RBAC_KINDS = {
    name: Kind(f"{RBAC_GROUP}/v1", f"{name.lower()}s")
    for name in ("Role", "RoleBinding", "ClusterRole", "ClusterRoleBinding")
}


def allows(
    role: CheckedObject, verbs: Collection[str], resource: str, names: Collection[str]
) -> bool:
    """Says whether it allows one of the verbs on one of these objects of the core group."""

    def texts(rule: object, field: str) -> set[str]:
        return set(map(str, list_at(rule, field)))

    return any(
        texts(rule, "apiGroups") & {"", "*"}
        and texts(rule, "resources") & {resource, "*"}
        and texts(rule, "verbs") & {*verbs, "*"}
        and (texts(rule, "resourceNames") or set(names)).intersection(names)
        for rule in list_at(role.content, "rules")
    )
