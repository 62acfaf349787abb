"""Asks the API server whether an account may be given a Secret of its namespace."""

import asyncio
from collections.abc import Callable
from typing import NoReturn

from meshpass._internal.logs import get_logger
from meshpass._internal.outage import Outage
from meshpass._internal.spiffe_id import SpiffeId
from meshpass._internal.tasks import wait_at_most
from meshpass_istiod.credentials.contents import GoneError
from meshpass_istiod.credentials.sources import Needs, NotYetError
from meshpass_istiod.kube.api import Api, ApiError
from meshpass_istiod.kube.kinds import Kind
from meshpass_istiod.kube.refusal import Refusal

_REVIEWS = Kind("authorization.k8s.io/v1", "subjectaccessreviews")
_RECHECK_SECONDS, _RETRY_SECONDS = 4, 2  # of a yes, and of anything else
# The API server gives `use` no meaning, so the account that has it can read no Secret itself.
_VERBS_FOR_ALL = ("list", "use")


class Permissions:
    """One service account's access to Secrets. The last answers stay during an API outage."""

    def __init__(
        self, api: Api, reader: SpiffeId, wake: Callable[[], None], rechecks: Api | None = None
    ) -> None:
        """Repeated questions go by `rechecks`, so that a new gateway never queues behind them."""
        self._first, self._rechecks = api, rechecks or api
        self._api, self._reader, self._wake = api, reader, wake
        self._may_have_all = False
        self._refusal = Refusal()
        self._failure: ApiError | None = None
        self._may_get: dict[str, bool | None] = {}  # None until the API server has said
        self._asked = asyncio.Event()
        self._outage = Outage(
            get_logger("credentials"),
            f"cannot ask what {reader} may read",
            f"asked what {reader} may read",
        )

    def allow(self, name: str) -> bool:
        if self._refusal.lasts(self._failure):
            raise GoneError(f"istiod may not ask what {self._reader} may read: {self._failure}")
        if self._may_have_all:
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
                before = self._answers()
                try:
                    await self._review()
                    self._failure = None
                    self._outage.clear()
                except ApiError as error:
                    self._failure = error
                    self._outage.report(error)
                if self._answers() != before:  # each waking looks at every gateway's credentials
                    self._wake()
                answers = self._may_get.values()
                is_allowed = self._may_have_all or (answers and all(answers))
                is_settled = is_allowed and not self._outage.reason
                pause = _RECHECK_SECONDS if is_settled else _RETRY_SECONDS
                is_asked = await wait_at_most(pause, self._asked.wait())
                self._api = self._first if is_asked else self._rechecks

    def _answers(self) -> object:
        return self._may_have_all, dict(self._may_get), self._failure is None

    async def _review(self) -> None:
        for verb in _VERBS_FOR_ALL:
            if await self._may(verb, ""):
                self._may_have_all = True
                self._may_get.clear()
                return
        self._may_have_all = False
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
