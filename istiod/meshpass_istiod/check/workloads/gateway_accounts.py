"""Finds the gateways whose service accounts RBAC lets read the CA's Secrets."""

from collections.abc import Iterable, Iterator

from meshpass_istiod.check.inputs.inventory import Inventory
from meshpass_istiod.check.inputs.pod_templates import PodTemplate
from meshpass_istiod.check.inputs.roles import allows, roles_of
from meshpass_istiod.check.objects import list_at
from meshpass_istiod.config.diagnostics import Code, Diagnostic
from meshpass_istiod.credentials.ca_keys import CA_SECRETS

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
    for template in filter(is_gateway, templates):
        account = template.item.key.namespace, template.account
        for binding, role in roles_of(inventory, account, ca_namespace):
            if allows(role, ("get", "list", "watch"), "secrets", CA_SECRETS):
                message = (
                    f"this gateway's account {template.account} may read the CA's Secrets in"
                    f" {ca_namespace}, by the {binding.key.kind} {binding.key.name}"
                )
                path = (*template.path, "spec", "serviceAccountName")
                yield template.item.problem(Code.CA_SECRET_EXPOSED, path, message, _FIX)
