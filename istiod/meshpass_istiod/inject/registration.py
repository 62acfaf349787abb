"""Keeps the API server able to call the webhooks, and has it insist on them once it can."""

import asyncio
import base64
from collections.abc import Awaitable
from http import HTTPStatus
from typing import NoReturn

from meshpass._internal import pem
from meshpass._internal.backoff import Backoff
from meshpass._internal.credential import Certificates
from meshpass._internal.errors import MeshpassError
from meshpass._internal.logs import get_logger
from meshpass._internal.outage import Outage
from meshpass._internal.tasks import first_of, wait_at_most
from meshpass._internal.watched import Watched
from meshpass_istiod.config.resources import REVISION
from meshpass_istiod.inject.validator import CHECK, CHECK_ANSWERED
from meshpass_istiod.kube.api import ApiError, Json
from meshpass_istiod.kube.cluster import Cluster
from meshpass_istiod.kube.informer import Informer
from meshpass_istiod.kube.kinds import Kind
from meshpass_istiod.kube.managed_fields import as_applied_by

log = get_logger("webhook")

MUTATING = Kind("admissionregistration.k8s.io/v1", "mutatingwebhookconfigurations")
VALIDATING = Kind("admissionregistration.k8s.io/v1", "validatingwebhookconfigurations")

_SIDECARS = Kind("networking.istio.io/v1beta1", "sidecars")
_MANAGER = "meshpass-istiod"
_RELEASED_MANAGERS = (_MANAGER, "admissionsenforcer")  # the second is AKS, which edits selectors
_LONGEST_PAUSE = 5


class WebhookRegistration:
    """Every replica does this. All write the same, so none need wait for a Lease."""

    def __init__(
        self, cluster: Cluster, kind: Kind, name: str, roots: Watched[Certificates], revision: str
    ) -> None:
        self._cluster = cluster
        self._kind = kind
        self._name = name
        self._roots = roots
        self._revision = revision
        # Neither fault affects what this replica serves, and any other repairs the webhook.
        self._informer: Informer[Json] = Informer(
            cluster.api, kind, lambda item: item, name=name, drains=False
        )
        self._outage = Outage(
            log, f"the webhook {name} is not set up", f"set up the webhook {name}"
        )
        self._writing = Outage(
            log,
            f"cannot write the webhook {name}",
            f"wrote the webhook {name}",
            "write",
            drains=False,
        )

    async def run(self) -> NoReturn:
        await first_of(self._informer.run(), self._keep())

    async def _keep(self) -> NoReturn:
        changed = asyncio.Event()
        self._informer.on_change(lambda _: changed.set())
        await self._informer.synced.wait()
        backoff = Backoff(0.05, _LONGEST_PAUSE)
        with self._roots.waking(changed):
            while True:
                changed.clear()
                try:
                    is_settled = await self._settle()
                except MeshpassError as error:
                    self._outage.report(error)
                    is_settled = False
                if is_settled:
                    self._outage.clear()
                    self._writing.clear()
                    # Only a lasting peace ends the pauses, or two writers would fight at speed.
                    if not await wait_at_most(_LONGEST_PAUSE, changed.wait()):
                        backoff.reset()
                        await changed.wait()
                else:
                    await asyncio.sleep(backoff.next_delay())

    async def _settle(self) -> bool:
        """Take one step. Returns whether there was none to take."""
        found = self._informer.items.get(("", self._name))
        if not found:
            raise MeshpassError(f"it is not among the {self._kind.plural}")
        if not self._roots.value:
            return True
        bundle = base64.b64encode(pem.encode(self._roots.value)).decode()
        given = found.get("webhooks", [])
        wanted = [
            hook | {"clientConfig": hook["clientConfig"] | {"caBundle": bundle}} for hook in given
        ]
        if wanted != given:
            await self._write(self._replace(found | {"webhooks": wanted}))
        elif self._kind == VALIDATING and _failing_closed(found) != found:
            await self._verify_answering()
            await self._write(self._fail_closed(found))
        elif _freed(found) != found:
            await self._write(self._put(_freed(found)))
        else:
            return True
        return False

    async def _write(self, writing: Awaitable[object]) -> None:
        try:
            await writing
        except ApiError as error:
            if error.status != HTTPStatus.CONFLICT:  # another replica was first
                self._writing.report(error)
        else:
            self._writing.clear()

    async def _fail_closed(self, found: Json) -> None:
        """Changes `Ignore` in the name of the installer that applied it, which stays its owner.

        Helm's stored revisions say `Ignore`, so a rollback would conflict with any other owner.
        """
        for owner in found["metadata"].get("managedFields", []):
            if owner.get("operation") != "Apply":
                continue
            applied = as_applied_by(owner, found | {"kind": "ValidatingWebhookConfiguration"})
            if (wanted := _failing_closed(applied)) != applied:
                path = self._kind.path(name=self._name)
                try:
                    await self._cluster.api.apply(path, wanted, owner["manager"])
                except ApiError as error:
                    if error.status != HTTPStatus.FORBIDDEN:  # the role may allow only `update`
                        raise
                else:
                    return
        await self._replace(_failing_closed(found))

    async def _replace(self, configuration: Json) -> None:
        """A write makes istiod the owner of what it changes, so a second one follows at once."""
        await self._put(_freed(await self._put(configuration)))

    async def _put(self, configuration: Json) -> Json:
        path, query = self._kind.path(name=self._name), {"fieldManager": _MANAGER}
        return await self._cluster.api.call("PUT", path, configuration, query)

    async def _verify_answering(self) -> None:
        """With `Fail`, a webhook that cannot be reached would refuse every resource."""
        metadata = {
            "name": "meshpass-webhook-check",
            "labels": {REVISION: self._revision},
            "annotations": {CHECK: "true"},
        }
        sidecar = {"apiVersion": _SIDECARS.api_version, "kind": "Sidecar", "metadata": metadata}
        path = _SIDECARS.path(self._cluster.own_namespace)
        try:
            await self._cluster.api.call("POST", path, sidecar | {"spec": {}}, {"dryRun": "All"})
        except ApiError as error:
            if CHECK_ANSWERED in str(error):
                return
            raise
        raise MeshpassError("the API server has not reached it yet, so it stays at Ignore")


def _failing_closed(configuration: Json) -> Json:
    if "webhooks" not in configuration:
        return configuration
    hooks = [
        hook | {"failurePolicy": "Fail"} if "failurePolicy" in hook else hook
        for hook in configuration["webhooks"]
    ]
    return configuration | {"webhooks": hooks}


def _freed(configuration: Json) -> Json:
    """Without the owners that `helm rollback` would conflict with."""
    owners = configuration["metadata"].get("managedFields", [])
    others = [owner for owner in owners if owner.get("manager") not in _RELEASED_MANAGERS]
    if others == owners:
        return configuration
    metadata = configuration["metadata"] | {"managedFields": others or [{}]}  # [{}] is none
    return configuration | {"metadata": metadata}
