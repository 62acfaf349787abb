"""Finds the gateways whose service accounts RBAC lets read the CA's Secrets."""

from collections.abc import Iterable, Iterator

from meshpass_istiod.check.inputs.inventory import Inventory
from meshpass_istiod.check.inputs.pod_templates import PodTemplate
from meshpass_istiod.check.inputs.roles import RBAC_GROUP, allows
from meshpass_istiod.check.objects import CheckedObject, list_at, value_at
from meshpass_istiod.config.diagnostics import Code, Diagnostic
from meshpass_istiod.credentials.ca_keys import CA_SECRETS

_ACCOUNTS = "system:serviceaccounts"
_FIX = (
    "run helm upgrade; with helm template, list the gateway's Secrets in gateways.NAME.secrets;"
    " in a role of your own, give get with resourceNames"
)


def is_gateway(template: PodTemplate) -> bool:
    injected_as = template.annotations.get("inject.istio.io/templates", "").split(",")
    return "gateway" in map(str.strip, injected_as) or any(
        {"proxy", "router"} <= set(map(str, list_at(container, "args")))
        for container in list_at(template.pod, "spec", "containers")
    )


def gateway_account_problems(
    inventory: Inventory, templates: Iterable[PodTemplate], ca_namespace: str
) -> Iterator[Diagnostic]:
    bindings = [
        *(x for x in inventory.of("RoleBinding", RBAC_GROUP) if x.key.namespace == ca_namespace),
        *inventory.of("ClusterRoleBinding", RBAC_GROUP),
    ]
    readers = {
        ("Role", role.key.name)
        for role in inventory.of("Role", RBAC_GROUP)
        if role.key.namespace == ca_namespace and _reads_ca(role)
    } | {
        ("ClusterRole", x.key.name) for x in inventory.of("ClusterRole", RBAC_GROUP) if _reads_ca(x)
    }
    for template in filter(is_gateway, templates):
        for binding in bindings:
            role = tuple(str(value_at(binding.content, "roleRef", x)) for x in ("kind", "name"))
            if role in readers and _binds(binding, template.item.key.namespace, template.account):
                message = (
                    f"this gateway's account {template.account} may read the CA's Secrets in"
                    f" {ca_namespace}, by the {binding.key.kind} {binding.key.name}"
                )
                path = (*template.path, "spec", "serviceAccountName")
                yield template.item.problem(Code.CA_SECRET_EXPOSED, path, message, _FIX)


def _reads_ca(role: CheckedObject) -> bool:
    return allows(role, ("get", "list", "watch"), "secrets", CA_SECRETS)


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
