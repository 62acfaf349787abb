"""Reads a cluster. It sends nothing but GET."""

from collections.abc import Iterator
from http import HTTPStatus

from meshpass._internal.errors import MeshpassError
from meshpass_istiod.check.inputs.inventory import Inventory
from meshpass_istiod.check.inputs.pod_templates import templates_in
from meshpass_istiod.check.inputs.roles import RBAC_KINDS
from meshpass_istiod.check.installation.istiod import ControlPlane
from meshpass_istiod.check.objects import CheckedObject, list_at, texts_at
from meshpass_istiod.check.target import CheckTarget
from meshpass_istiod.check.upgrade.revocations import revocations_map
from meshpass_istiod.check.upgrade.settings import EARLIER_VERSION
from meshpass_istiod.check.workloads.gateway_accounts import is_gateway
from meshpass_istiod.check.workloads.injectors import WEBHOOKS
from meshpass_istiod.config.conversion import mappings_in
from meshpass_istiod.config.kinds import GATEWAY_API_GROUP, GROUPS, find_kind, key_of
from meshpass_istiod.config.resources import Key
from meshpass_istiod.inject.registration import MUTATING
from meshpass_istiod.kube import kinds
from meshpass_istiod.kube.api import Api, ApiError, Json
from meshpass_istiod.kube.kinds import Kind
from meshpass_istiod.kube.kubeconfig import Context
from meshpass_istiod.sources import claim_record
from meshpass_istiod.storage.documents import ClusterDocument

_WHOLE = {
    "Service": kinds.SERVICES,
    "Pod": kinds.PODS,
    "Deployment": Kind("apps/v1", "deployments"),
    "StatefulSet": Kind("apps/v1", "statefulsets"),
    "DaemonSet": Kind("apps/v1", "daemonsets"),
    "CronJob": Kind("batch/v1", "cronjobs"),
    "Ingress": Kind("networking.k8s.io/v1", "ingresses"),
    "IngressClass": Kind("networking.k8s.io/v1", "ingressclasses"),
    WEBHOOKS: MUTATING,
}
_BY_NAME = {
    "Namespace": kinds.NAMESPACES,
    "ServiceAccount": kinds.SERVICE_ACCOUNTS,
    "Secret": kinds.SECRETS,
}
_PAGE_SIZE = 500


async def read_cluster(context: Context, target: CheckTarget) -> Inventory:
    """Raises MeshpassError if the cluster does not answer at all."""
    api = Api(context)
    names = api.metadata_only()
    found = Inventory(is_cluster=True)
    try:
        custom = await _custom_kinds(api)
        found.installed = {kind for name, kind in custom if find_kind(kind.group, name)}
        for name, kind in [*custom, *_WHOLE.items(), *_BY_NAME.items()]:
            await _list(names if kind in _BY_NAME.values() else api, name, kind, found)
        is_before_upgrade = ControlPlane(found, target).version == EARLIER_VERSION
        if is_before_upgrade or any(map(is_gateway, templates_in(found))):
            for name, kind in RBAC_KINDS.items():
                await _list(api, name, kind, found)
        await _get_config_maps(api, target, found, is_before_upgrade)
    finally:
        await api.close()
    return found


async def _custom_kinds(api: Api) -> list[tuple[str, Kind]]:
    """Lists the custom kinds from the API's index, which unlike the CRDs needs no permission."""
    found: dict[tuple[str, str], Kind] = {}
    for group in (await api.call("GET", "/apis"))["groups"]:
        if group["name"] in (*GROUPS, GATEWAY_API_GROUP):
            for version in (entry["groupVersion"] for entry in group["versions"]):  # the best first
                for entry in (await api.call("GET", f"/apis/{version}"))["resources"]:
                    if "list" in entry["verbs"]:
                        found.setdefault(
                            (group["name"], entry["kind"]), Kind(version, entry["name"])
                        )
    return [(name, kind) for (_, name), kind in found.items()]


async def _list(api: Api, name: str, kind: Kind, found: Inventory) -> None:
    group = kind.api_version.rpartition("/")[0]
    is_resource = group in GROUPS or find_kind(group, name)
    add = found.resources.append if is_resource else found.add_other
    # The items of a built-in kind's list do not say what they are.
    implied = {"apiVersion": kind.api_version, "kind": name} if is_resource else {}
    try:
        async for page in api.pages(kind.path(), _PAGE_SIZE, {}):
            for content in page["items"] or ():
                add(_item(name, group, implied | content))
    except ApiError as error:
        if not error.status:
            raise
        found.unlisted.add(name)
        resource = f"{kind.plural}.{group}".rstrip(".")
        found.gaps.append(_gap(error, f"list {resource} in all namespaces"))


async def _get_config_maps(
    api: Api, target: CheckTarget, found: Inventory, is_before_upgrade: bool
) -> None:
    keys = [target.mesh_map, target.injector_map]
    if is_before_upgrade:
        keys.append(revocations_map(target))
    claims = Key("ConfigMap", target.namespace, claim_record.PLACE.name)
    for key in dict.fromkeys([*keys, claims, *_ca_config_maps(found)]):
        try:
            content = await api.get_if_present(kinds.CONFIG_MAPS.path(key.namespace, key.name))
        except ApiError as error:
            if key == claims and error.status == HTTPStatus.FORBIDDEN:
                continue  # a role that predates the record must still pass
            found.unlisted.update(() if key in keys else [key.kind])
            found.gaps.append(_gap(error, f"get configmaps/{key.name} in {key.namespace}"))
            continue
        if content and key == claims:
            _read_claims(ClusterDocument(api, key.namespace, claim_record.PLACE), content, found)
        elif content:
            found.add_other(_item(key.kind, "", content))
        elif key == target.mesh_map and not target.mesh_file:
            found.gaps.append(
                f"there is no {key}, so the mesh's settings are unknown;"
                " give --revision, --istio-namespace or --mesh-config"
            )


def _read_claims(document: ClusterDocument, content: Json, found: Inventory) -> None:
    try:
        found.claims = claim_record.ClaimRecord.decode(
            document.content_of(content), document.origin
        )
    except MeshpassError as error:
        found.gaps.append(str(error))


def _ca_config_maps(found: Inventory) -> Iterator[Key]:
    """Yields the ConfigMaps that the Gateway API's resources name."""
    for item in found.resources:
        if item.key.group == GATEWAY_API_GROUP and item.key.kind in ("Gateway", "BackendTLSPolicy"):
            for part in mappings_in(item.content.get("spec")):
                for given in map(texts_at, list_at(part, "caCertificateRefs")):
                    if given.get("kind") == "ConfigMap" and (name := given.get("name")):
                        yield Key("ConfigMap", given.get("namespace", item.key.namespace), name)


def _item(kind: str, group: str, content: Json) -> CheckedObject:
    metadata = content["metadata"]
    metadata.pop("managedFields", None)
    if kind == "Secret":
        metadata.pop("annotations", None)  # kubectl keeps a copy of the data in one
    names = metadata.get("namespace", ""), metadata["name"]
    key = key_of(group, kind, *names) if group in GROUPS else Key(kind, *names, group)
    return CheckedObject(key, content)


def _gap(error: ApiError, action: str) -> str:
    if error.status == HTTPStatus.FORBIDDEN:
        return f"the permission to {action} is missing"
    return f"cannot {action}: {error}"
