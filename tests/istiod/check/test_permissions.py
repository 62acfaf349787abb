"""istiod's role, where the operator manages it, before an upgrade."""

from meshpass_istiod.check.inputs.inventory import Inventory
from meshpass_istiod.check.objects import CheckedObject
from meshpass_istiod.check.target import CheckTarget
from meshpass_istiod.check.upgrade.permissions import permission_problems
from meshpass_istiod.config.resources import Key
from meshpass_istiod.kube.kinds import Kind
from tests.istiod.check.checking import assert_says, istiod, lines, mesh_map
from tests.istiod.check.test_upgrade import under
from tests.support.cluster import core

RBAC = {"apiVersion": "rbac.authorization.k8s.io/v1"}


def bound(name, resource, names, verbs, **labels):
    rules = [{"apiGroups": [""], "resources": [resource], "resourceNames": names, "verbs": verbs}]
    role = core("Role", name, "istio-system", rules=rules) | RBAC
    role["metadata"]["labels"] = labels
    subjects = [{"kind": "ServiceAccount", "name": "istiod", "namespace": "istio-system"}]
    reference = {"kind": "Role", "name": name}
    binding = core("RoleBinding", name, "istio-system", subjects=subjects, roleRef=reference)
    return role, binding | RBAC


def released(**labels):
    return bound("istiod", "configmaps", ["meshpass-revocations"], ["list", "watch"], **labels)


def test_each_permission_that_the_upgrade_needs_is_named():
    assert_says(
        under("0.1.0", mesh_map(), *released()),
        ("error", "Secret meshpass-revocations-backup,", "never get ready"),
        ("error", "lacks get, update on the ConfigMap meshpass-revocations,"),
        ("warning", "Secret meshpass-jwt-keys", "no JWT-SVIDs"),
        ("warning", "lacks get, update on the Secret meshpass-join-tokens"),
        ("warning", "ConfigMap meshpass-federation"),
        ("warning", "ConfigMap meshpass-client-ca-sources"),
        ("warning", "ConfigMap meshpass-host-claims"),
    )


def test_a_second_role_may_give_them_and_helm_replaces_its_own():
    more = (*bound("secrets", "secrets", [], ["*"]), *bound("maps", "configmaps", [], ["*"]))

    assert under("0.1.0", mesh_map(), *released(), *more) == []
    assert under("0.1.0", mesh_map(), *released(**{"app.kubernetes.io/managed-by": "Helm"})) == []
    assert under("0.2.0", mesh_map(), *released()) == []


def test_an_injector_needs_its_variables_in_every_namespace():
    ours = istiod(INJECTION_WEBHOOK_CONFIG_NAME="injector")
    ours["metadata"]["labels"] = {"app": "istiod", "app.kubernetes.io/version": "0.1.0"}
    role, binding = bound("istiod", "*", [], ["*"])

    def found():
        return [x for x in lines(ours, mesh_map(), role, binding) if "proxy-variables" in x]

    assert_says(found(), ("warning", "in every namespace", "will not start"))
    for item in (role, binding, binding["roleRef"]):
        item["kind"] = f"Cluster{item['kind']}"
        item.get("metadata", {}).pop("namespace", None)
    assert found() == []


def test_a_cluster_with_the_gateway_apis_crds_needs_their_permissions():
    group = "gateway.networking.k8s.io"

    def checked(item):
        names = item["metadata"]["namespace"], item["metadata"]["name"]
        return CheckedObject(Key(item["kind"], *names, item["apiVersion"].rpartition("/")[0]), item)

    def problems(*watched):
        role, binding = bound("istiod", "*", [], ["*"])
        role["rules"].append({"apiGroups": [group], "resources": [*watched], "verbs": ["*"]})
        inventory = Inventory(installed={Kind(f"{group}/v1", "httproutes")})
        for item in (role, binding):
            inventory.add_other(checked(item))
        return [
            *map(
                str,
                permission_problems(
                    inventory,
                    CheckTarget("istio-system", "default", None, None, None),
                    checked(istiod()),
                ),
            )
        ]

    assert_says(problems("gateways"), ("httproutes", "will serve none"))
    assert problems("httproutes") == []
