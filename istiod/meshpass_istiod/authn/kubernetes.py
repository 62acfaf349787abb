"""Service accounts and their tokens, checked from the published keys and the watches."""

from collections.abc import Sequence

import msgspec

from meshpass._internal.clock import Clock
from meshpass._internal.errors import MeshpassError
from meshpass._internal.spiffe_id import SpiffeId
from meshpass_istiod.authn.api_lookups import ApiLookups
from meshpass_istiod.authn.caller import AuthenticationError, Caller
from meshpass_istiod.authn.oidc import DISCOVERY_PATH
from meshpass_istiod.authn.published_keys import KeySet, PublishedKeys, SignatureVerdict
from meshpass_istiod.authn.signed_token import SignedToken
from meshpass_istiod.authn.uid_cache import UidCache, has_lapsed
from meshpass_istiod.kube.cluster import Cluster

# Not the document's jwks_uri, which may be a public copy that istiod cannot reach.
_KEYS_PATH = "/openid/v1/jwks"
_FETCH_SECONDS = 3


class _Reference(msgspec.Struct):
    name: str
    uid: str


class _Binding(msgspec.Struct, forbid_unknown_fields=True):
    """Any other field, such as `secret`, may bind the token to something that is not watched."""

    namespace: str
    serviceaccount: _Reference
    pod: _Reference | None = None
    node: _Reference | None = None  # beside a pod it only informs
    warnafter: float = 0


_read_binding = msgspec.json.Decoder(_Binding).decode


class ServiceAccounts:
    """Verifies Kubernetes service account tokens locally, or else by a TokenReview."""

    def __init__(self, cluster: Cluster, audiences: Sequence[str], clock: Clock) -> None:
        self.keys = PublishedKeys("the API server", self._fetch_keys, clock)
        self._cluster = cluster
        self._audiences = audiences
        self._lookups = ApiLookups(cluster.api)
        self._pods = UidCache(cluster.pods)
        self._accounts = UidCache(cluster.accounts)

    async def has_signed(self, token: SignedToken) -> bool:
        return (
            not self._is_foreign(token) and await self.keys.judge(token) is SignatureVerdict.SIGNED
        )

    async def verify(self, token: SignedToken, trust_domain: str, now: float) -> Caller:
        if self._is_foreign(token):
            raise AuthenticationError("the token is not from an issuer that this mesh trusts")
        identity = token.verify_claims(self._audiences, trust_domain, now)
        verdict = await self.keys.judge(token)
        if verdict is SignatureVerdict.FORGED:
            raise AuthenticationError("the token was not signed by this cluster")
        if verdict is SignatureVerdict.SIGNED and (
            caller := self._by_watches(token, identity, now)
        ):
            return caller
        return await self._lookups.review(token, self._audiences, trust_domain)

    async def verify_exists(self, identity: SpiffeId, now: float) -> None:
        name = identity.namespace, identity.service_account
        account = self._cluster.accounts.items.get(name) or await self._lookups.account(identity)
        if not account or has_lapsed(account, now):
            raise AuthenticationError(f"the service account {'/'.join(name)} does not exist")

    def _is_foreign(self, token: SignedToken) -> bool:
        """The API server publishes one issuer, and may still accept earlier ones under its keys."""
        held = self.keys.held
        if held is None or held.issuer == token.claims.iss:
            return False
        return held.judge(token) is not SignatureVerdict.SIGNED

    def _by_watches(self, token: SignedToken, identity: SpiffeId, now: float) -> Caller | None:
        """Decides from the watched objects, or returns None if they cannot tell."""
        try:
            binding = _read_binding(token.claims.kubernetes)
        except (ValueError, RecursionError):
            return None
        namespace, account, pod = binding.namespace, binding.serviceaccount, binding.pod
        has_account = self._accounts.exists((namespace, account.name), account.uid, now)
        has_pod = self._pods.exists((namespace, pod.name), pod.uid, now) if pod else True
        if has_account is False:
            raise AuthenticationError(
                f"the token's service account {namespace}/{account.name} has been deleted"
            )
        if pod and has_pod is False:
            raise AuthenticationError(f"the token's pod {namespace}/{pod.name} has been deleted")
        is_ordinary = (
            self.keys.held is not None
            and token.claims.iss == self.keys.held.issuer
            and (namespace, account.name) == (identity.namespace, identity.service_account)
            and (pod or not binding.node)
        )
        if has_account and has_pod and is_ordinary:
            return Caller(identity, pod.name, pod_uid=pod.uid) if pod else Caller(identity)
        return None

    async def _fetch_keys(self) -> KeySet:
        api = self._cluster.api
        issuer = (await api.call("GET", DISCOVERY_PATH, seconds=_FETCH_SECONDS)).get("issuer")
        if not isinstance(issuer, str):
            raise MeshpassError(f"{DISCOVERY_PATH} names no issuer")
        return KeySet.parse(issuer, await api.call("GET", _KEYS_PATH, seconds=_FETCH_SECONDS))
