"""Trades a token for the first certificate, before any certificate file is touched."""

import asyncio
from typing import NamedTuple

from meshpass._internal import pem, rpc
from meshpass._internal.backoff import Backoff
from meshpass._internal.clock import Clock
from meshpass._internal.errors import MeshpassError
from meshpass._internal.outage import Outage
from meshpass._internal.watched import Watched
from meshpass_agent.certs.certs_plan import CertsOptions, certs_plan
from meshpass_agent.certs.membership import Membership, OfferedToken
from meshpass_agent.control_plane.dialer import FINAL_ERRORS, Dialer
from meshpass_agent.control_plane.refusal_backoff import RefusedError
from meshpass_agent.identity import kept
from meshpass_agent.identity.ca_client import CaClient
from meshpass_agent.identity.keys import WorkloadKey, new_key, signing_request
from meshpass_agent.identity.rotation import Issued
from meshpass_agent.pki.reply import accept_reply
from meshpass_agent.pki.trust import Trust
from meshpass_agent.runtime.store import Fields, Store

_RECORD, _VERSION = "joining.json", 1
_FIRST_RETRY, _LAST_RETRY = 0.25, 10


class Joined(NamedTuple):
    """The result of a join."""

    member: Membership
    issued: Issued

    def save(self, store: Store) -> None:
        """The key of the join goes last, so that a crash before then can repeat the request."""
        kept.save_credential(store, self.issued)
        self.member.save(store)
        if store.is_written:
            store.erase(_RECORD)


class _Request(NamedTuple):
    token_id: str
    instance: str
    key: WorkloadKey


class Join:
    """One token's attempt to join.

    The CA counts a join token's uses by key. So the key is stored before it is sent, and a later
    run repeats the request with it if the reply was lost.
    """

    def __init__(
        self,
        options: CertsOptions,
        token: OfferedToken,
        earlier: Membership | None,
        store: Store,
        clock: Clock,
    ) -> None:
        self._store, self._clock = store, clock
        self._member = Membership.of(token, earlier)
        stored = store.load(_RECORD, _VERSION, _decode)
        self._request = stored if stored and stored.token_id == token.id else None
        if self._request:
            self._member = self._member._replace(instance=self._request.instance)
        self._plan = plan = certs_plan(options, self._member, is_joining=True)
        assert plan.ca is not None
        config, trust = plan.config, Trust(kept.KeptRoots(store, plan.configured_roots()).load())
        dialer = Dialer(plan.ca, config.connection, token.file, trust, clock, None)
        self._client = CaClient(dialer, config.identity, plan.node.id, Watched(False))
        self._renews_itself = token.file.mesh_service_account() is not None

    async def run(self, outage: Outage) -> Joined:
        """Tries until the CA signs, or raises one of FINAL_ERRORS."""
        key = self._request.key if self._request else await self._new_key()
        backoff, has_tried = Backoff(_FIRST_RETRY, _LAST_RETRY), False
        while True:
            try:
                issued = await self._ask(key)
            except FINAL_ERRORS as error:
                # Only the CA's own refusal shows that an earlier try is of no more use.
                if not self._request and (isinstance(error, RefusedError) or not has_tried):
                    self._store.erase(_RECORD)
                raise
            except MeshpassError as error:
                has_tried = True
                outage.report(error)
                await self._clock.sleep(backoff.next_delay())
            else:
                outage.clear()
                return Joined(self._member, issued)

    async def _new_key(self) -> WorkloadKey:
        key = await asyncio.to_thread(new_key, self._plan.config.identity)
        if not self._store.is_writable():
            raise MeshpassError(
                f"cannot write to {self._store.folder}, so the token was not used",
                "Check --output, and that its disk has room.",
            )
        if self._member.target:  # other tokens are not counted
            token_id, _, instance = self._member
            fields = {"token": token_id, "instance": instance, "key": pem.encode_key(key).decode()}
            self._store.save(_RECORD, _VERSION, fields)
        return key

    async def _ask(self, key: WorkloadKey) -> Issued:
        config, settings = self._plan.config, self._plan.config.identity
        reply = await self._client.sign(
            signing_request(key, settings),
            config.has_output_files(),
            rpc.KEPT_ON_DISK if self._renews_itself else "",
        )
        try:
            return Issued(accept_reply(reply, key, settings, now := self._clock.now()), now)
        except MeshpassError as error:
            raise MeshpassError(f"refused the CA's certificate: {error}") from None


def is_under_way(store: Store, token: OfferedToken) -> bool:
    """Whether a request with this token may have reached the CA, and is still to be repeated."""
    stored = store.load(_RECORD, _VERSION, _decode)
    return stored is not None and stored.token_id == token.id


def _decode(fields: Fields) -> _Request:
    if not isinstance(key := pem.parse_key(fields["key"].encode(), "its key"), WorkloadKey):
        raise TypeError("not a workload's key")
    return _Request(str(fields["token"]), str(fields["instance"]), key)
