"""Asks the API server whether an account may read a Secret of its namespace."""

import asyncio
from collections.abc import Callable
from typing import NoReturn

from meshpass._internal.logs import get_logger
from meshpass._internal.outage import Outage
from meshpass._internal.spiffe_id import SpiffeId
from meshpass._internal.tasks import wait_at_most
from meshpass_istiod.credentials.sources import Needs, NotYetError
from meshpass_istiod.kube.api import Api, ApiError
from meshpass_istiod.kube.kinds import Kind

_REVIEWS = Kind("authorization.k8s.io/v1", "subjectaccessreviews")
_RECHECK_SECONDS, _RETRY_SECONDS = 60, 2  # of a yes, and of anything else


class Permissions:
    """Of one account. While the API server is away, its last answers hold."""

    def __init__(self, api: Api, reader: SpiffeId, wake: Callable[[], None]) -> None:
        self._api, self._reader, self._wake = api, reader, wake
        self._may_list = False
        self._may_get: dict[str, bool | None] = {}  # None until the API server has said
        self._asked = asyncio.Event()
        self._outage = Outage(
            get_logger("credentials"),
            f"cannot ask what {reader} may read",
            f"asked what {reader} may read",
        )

    def allow(self, name: str) -> bool:
        if self._may_list:
            return True
        if name not in self._may_get:
            self._may_get[name] = None
            self._asked.set()
        if (answer := self._may_get[name]) is None:
            raise NotYetError
        return answer

    def keep_only(self, needs: Needs) -> None:
        for name in [name for name in self._may_get if (self._reader, name) not in needs]:
            del self._may_get[name]

    async def run(self) -> NoReturn:
        with self._outage:
            while True:
                self._asked.clear()
                try:
                    await self._review()
                    self._outage.clear()
                except ApiError as error:
                    self._outage.report(error)
                self._wake()
                is_allowed = self._may_list or (self._may_get and all(self._may_get.values()))
                is_settled = is_allowed and not self._outage.reason
                pause = _RECHECK_SECONDS if is_settled else _RETRY_SECONDS
                await wait_at_most(pause, self._asked.wait())

    async def _review(self) -> None:
        self._may_list = await self._may("list", "")
        if self._may_list:
            self._may_get.clear()
        for name in list(self._may_get):
            self._may_get[name] = await self._may("get", name)

    async def _may(self, verb: str, name: str) -> bool:
        _, namespace, account = self._reader
        accounts = "system:serviceaccounts"
        spec = {
            "user": f"system:serviceaccount:{namespace}:{account}",
            "groups": [accounts, f"{accounts}:{namespace}", "system:authenticated"],
            "resourceAttributes": {
                "namespace": namespace,
                "verb": verb,
                "resource": "secrets",
                "name": name,
            },
        }
        review = await self._api.call("POST", _REVIEWS.path(), {"spec": spec})
        return review.get("status", {}).get("allowed") is True
