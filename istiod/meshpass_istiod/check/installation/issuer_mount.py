"""What in istiod's Deployment would stop its start, rather than give a self-signed root."""

from collections.abc import Iterator
from pathlib import PurePosixPath

from meshpass._internal.errors import MeshpassError
from meshpass_istiod.ca.keys.issuer_folder import SETTING, verify_not_empty, verify_spelling
from meshpass_istiod.ca.keys.root_secret_format import CACERTS, ROOT_SECRET
from meshpass_istiod.check.inputs.inventory import Inventory
from meshpass_istiod.check.objects import CheckedObject, list_at, value_at
from meshpass_istiod.config.diagnostics import Code, Diagnostic, FieldPath

_STOPS = "istiod does not start unless it holds an issuer"


def issuer_mount_problems(
    item: CheckedObject,
    path: FieldPath,
    container: object,
    inventory: Inventory,
    *,
    is_upgrade: bool,
) -> Iterator[Diagnostic]:
    env = {str(value_at(x, "name")): value_at(x, "value") for x in list_at(container, "env")}
    secrets = {x.key.name for x in inventory.of("Secret") if x.key.namespace == item.key.namespace}
    if is_upgrade and {CACERTS, ROOT_SECRET} <= secrets:
        yield item.problem(
            Code.UPGRADE_NOTE,
            path,
            f"the Secret {CACERTS} is beside {ROOT_SECRET}: if its keys are misnamed, istiod "
            "does not start",
            "see that 'meshpass ca status' reports no problem with it",
        )
    try:
        if SETTING not in env:
            verify_spelling(env)
        elif not any(
            value_at(x, "name") == SETTING and value_at(x, "valueFrom")
            for x in list_at(container, "env")
        ):
            verify_not_empty(str(env[SETTING] or ""))
    except MeshpassError as error:
        yield item.problem(Code.STARTUP_REFUSED, (*path, "env"), error.cause)
    if folder := env.get(SETTING):
        where = (*path, "env", list(env).index(SETTING))
        volume = _volume_at(PurePosixPath("/", str(folder)), item, container)
        secret = value_at(volume, "secret", "secretName")
        creates_it = str(env.get("USE_CACERTS_FOR_SELF_SIGNED_CA")).lower() in ("true", "t", "1")
        if volume is None:
            yield item.problem(
                Code.STARTUP_REFUSED, where, f"{SETTING} is on no volume, and {_STOPS}"
            )
        elif secret and inventory.has_all("Secret") and secret not in secrets and not creates_it:
            fault = f"{SETTING} is the Secret {secret}, which does not exist, and {_STOPS}"
            yield item.problem(Code.STARTUP_REFUSED, where, fault)


def _volume_at(folder: PurePosixPath, item: CheckedObject, container: object) -> object:
    """Returns the volume that is mounted nearest above the folder, or else inside it, as single
    files are.
    """
    mounts = {
        PurePosixPath(str(value_at(mount, "mountPath"))): value_at(mount, "name")
        for mount in list_at(container, "volumeMounts")
    }
    inside = (place for place in mounts if place.parent == folder)
    name = next((mounts[x] for x in (folder, *folder.parents, *inside) if x in mounts), None)
    volumes = list_at(item.content, "spec", "template", "spec", "volumes")
    return next((volume for volume in volumes if name and value_at(volume, "name") == name), None)
