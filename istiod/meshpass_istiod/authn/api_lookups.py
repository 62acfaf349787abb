"""Asks the API server about a caller when the watches cannot tell."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from typing import TypeVar

from meshpass._internal.logs import get_logger
from meshpass._internal.outage import Outage
from meshpass._internal.spiffe_id import SpiffeId
from meshpass_istiod.authn.caller import AuthenticationError, Caller, UndecidedError
from meshpass_istiod.authn.signed_token import SignedToken, identity_of_subject
from meshpass_istiod.kube import kinds
from meshpass_istiod.kube.api import Api, ApiError
from meshpass_istiod.kube.objects import Account

log = get_logger("authn")

T = TypeVar("T")

DEADLINE_SECONDS = 5  # with the time in the queue
AT_ONCE = 16
REMEMBERED_SECONDS = 30  # of a failure: the next lookup may be days away
_POD_NAME = "authentication.kubernetes.io/pod-name"
_POD_UID = "authentication.kubernetes.io/pod-uid"


class ApiLookups:
    """Makes TokenReviews and reads service accounts, a few at once and with a deadline."""

    def __init__(self, api: Api) -> None:
        self._api = api
        self._limit = asyncio.Semaphore(AT_ONCE)
        self._outage = Outage(
            log, "cannot ask the API server about callers", "the API server answers about callers"
        )
        self._forgetting: asyncio.TimerHandle | None = None

    async def review(
        self, token: SignedToken, audiences: Sequence[str], trust_domain: str
    ) -> Caller:
        request = {"spec": {"token": token.text, "audiences": audiences}}
        reply = await self._ask(lambda: self._api.call("POST", kinds.TOKEN_REVIEWS.path(), request))
        status = reply.get("status", {})
        if status.get("error") or status.get("authenticated") is not True:
            reason = str(status.get("error", "it is not valid")).replace(token.text, "<token>")
            raise AuthenticationError(f"the API server refused the token: {reason}")
        # An authenticator that knows nothing of audiences accepts a token that is for any.
        if set(audiences).isdisjoint(status.get("audiences", ())):
            raise AuthenticationError("the API server did not confirm the token's audience")
        user = status.get("user", {})
        if "system:serviceaccounts" not in user.get("groups", ()):
            raise AuthenticationError("the token is not a service account's")
        pod, uid = ((user.get("extra", {}).get(x) or [""])[0] for x in (_POD_NAME, _POD_UID))
        return Caller(identity_of_subject(user.get("username", ""), trust_domain), pod, pod_uid=uid)

    async def account(self, identity: SpiffeId) -> Account | None:
        path = kinds.SERVICE_ACCOUNTS.path(identity.namespace, identity.service_account)
        item = await self._ask(lambda: self._api.get_if_present(path))
        return Account.of(item) if item else None

    async def _ask(self, lookup: Callable[[], Awaitable[T]]) -> T:
        try:
            async with asyncio.timeout(DEADLINE_SECONDS), self._limit:
                answer = await lookup()
        except (ApiError, TimeoutError) as error:
            # Even a 401 or a 403 is about istiod's own credential. The cause is for the log alone.
            self._report(error if str(error) else f"no answer within {DEADLINE_SECONDS} s")
            raise UndecidedError("the API server cannot be asked about this caller now") from None
        self._outage.clear()
        return answer

    def _report(self, reason: object) -> None:
        self._outage.report(reason)
        if self._forgetting:
            self._forgetting.cancel()
        loop = asyncio.get_running_loop()
        self._forgetting = loop.call_later(REMEMBERED_SECONDS, self._outage.forget)
