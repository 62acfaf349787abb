"""Runs `meshpass-agent certs`: joins when there is a new token, and keeps the files current."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager
from typing import NoReturn, TypeVar

from meshpass._internal.certificates import spiffe_id_of
from meshpass._internal.clock import SystemClock, format_time
from meshpass._internal.errors import MeshpassError
from meshpass._internal.expiry import ExpiryMonitor
from meshpass._internal.files import is_absent, stamp_of
from meshpass._internal.followed_files import next_look
from meshpass._internal.logs import get_logger
from meshpass._internal.outage import Outage
from meshpass._internal.scope import open_scope
from meshpass._internal.tasks import first_of, forever, stop_on_signals, wait_at_most
from meshpass_agent.app.output_files import write_files
from meshpass_agent.cert_files.reload import verify_reload_command
from meshpass_agent.certs.certs_plan import CertsConfiguration, CertsOptions, certs_plan
from meshpass_agent.certs.join import Join, Joined
from meshpass_agent.certs.membership import Membership, OfferedToken
from meshpass_agent.certs.state_folder import sole_use_of, state_folder_of
from meshpass_agent.certs.status_socket import CertsStatus, is_served, serving_status
from meshpass_agent.control_plane.dialer import FINAL_ERRORS
from meshpass_agent.identity import kept
from meshpass_agent.identity.bundle_propagation import BundlePropagation
from meshpass_agent.identity.expiries import authority_expiries
from meshpass_agent.identity.keeper import IdentityKeeper
from meshpass_agent.net.sockets import verify_free
from meshpass_agent.runtime.heap_trimmer import HeapTrimmer
from meshpass_agent.runtime.store import Store
from meshpass_agent.settings.identity import PROMPT_RELOAD_SECONDS
from meshpass_agent.settings.unsupported import check_unsupported

log = get_logger("agent")

T = TypeVar("T")

_BUNDLE_SECONDS = 2  # a CA that is not istiod may never send one
_ACK_SECONDS, _DELIVERY_SECONDS = PROMPT_RELOAD_SECONDS + 3, 0.5


class CertsAgent:
    """The agent of one output folder."""

    def __init__(self, options: CertsOptions) -> None:
        # Every setting is checked first, so that no token is spent on a start that must fail.
        config = CertsConfiguration(options, None, {})
        check_unsupported(config)
        verify_reload_command(config.consumers)
        if options.socket:
            verify_free(options.socket, "--socket")
        self._options, self._clock = options, SystemClock()
        self._store = Store(state_folder_of(options.output))
        self._member: Membership | None = None
        self._identity: IdentityKeeper | None = None
        self._checks: list[Callable[[], str | None]] = []
        self._outage = Outage(log, "cannot join with the token", "joined with the token")

    async def run(self) -> None:
        """Runs until a signal arrives."""
        await first_of(self._keep_folder(), stop_on_signals().wait())
        log.info("stopped")

    async def run_once(self, seconds: float) -> None:
        """Gets a new certificate, writes it, and runs the reload hook."""
        async with self._holding_folder():
            has_joined = await self._within(seconds, self._join_if_due())
            assert self._member is not None
            plan = certs_plan(self._options, self._member, is_joining=False)
            self._identity = identity = IdentityKeeper(plan, self._store, self._clock)
            checks = identity.propagation.checks
            checks.append(unwritten := lambda _: "the files are not written yet")
            async with open_scope() as scope:
                scope.run(identity.run())
                if not has_joined:
                    await self._within(seconds, identity.renew())
                await wait_at_most(_BUNDLE_SECONDS, identity.until_bundle())
                files = write_files(scope, plan, identity, self._store, self._clock)
                checks.remove(unwritten)  # the files have checks of their own now
                await self._within(seconds, files.writer.written.wait_for(lambda it: it.pair))
                await files.until_reloaded()
                await _acknowledge_rotation(identity.propagation)
            if not self._store.is_written:
                raise MeshpassError(f"cannot write to {self._store.folder}", "Run this again.")
        log.info("wrote the certificate to %s", self._options.output)

    async def _keep_folder(self) -> NoReturn:
        """If the folder is deleted, it is made again whole, as the token may be spent."""
        while True:
            async with self._holding_folder():
                await first_of(self._serve_each_membership(), self._until_deleted())
            log.warning("%s was deleted, so the agent writes it again", self._store.folder)

    async def _until_deleted(self) -> None:
        while is_served(self._options.output):
            await next_look()
        await next_look()  # lets a recursive delete finish

    @asynccontextmanager
    async def _holding_folder(self) -> AsyncIterator[None]:
        with sole_use_of(self._options.output):
            if self._member and self._identity:
                self._identity.save_again()
                self._member.save(self._store)
            else:
                self._member = Membership.load(self._store)
            async with serving_status(self._options.output, self._status):
                yield

    async def _within(self, seconds: float, work: Awaitable[T]) -> T:
        try:
            async with asyncio.timeout(seconds):
                return await work
        except TimeoutError:
            causes = "; ".join(Outage.standing()) or "the CA has not answered"
            raise MeshpassError(f"no certificate after {seconds} s: {causes}") from None

    async def _serve_each_membership(self) -> NoReturn:
        """A folder that has joined goes on renewing, whatever becomes of a new token."""
        loop = asyncio.get_running_loop()
        while not self._member:
            await first_of(self._join_if_due(), self._until_token_may_be_due())
        while True:
            loop.set_default_executor(threads := ThreadPoolExecutor())
            joined = await first_of(self._serve(), self._join_with_next_token())
            # A write of the old certificate may still be under way, and must not come last.
            threads.shutdown()
            self._adopt(joined)

    async def _serve(self) -> NoReturn:
        assert self._member is not None
        plan = certs_plan(self._options, self._member, is_joining=False)
        self._identity = identity = IdentityKeeper(plan, self._store, self._clock)
        expiry = ExpiryMonitor(self._clock)
        expiry.add(lambda: authority_expiries(identity.workload.served.value))
        async with open_scope() as scope:
            files = write_files(scope, plan, identity, self._store, self._clock)
            scope.run(identity.run(), expiry.run(), HeapTrimmer().run())
            if self._options.socket:
                from meshpass_agent.app.certs_socket import serve_socket

                await serve_socket(scope, self._options.socket, plan.config, identity)
            self._checks = [identity.workload.why_unready, files.writer.why_unready]
            log.info("keeping %s current, as %s", self._options.output, self._member.instance)
            await forever()

    async def _join_if_due(self) -> bool:
        """Returns whether it joined."""
        if not (token := self._token_to_join_with()):
            return False
        try:
            self._adopt(await self._join(token))
        except FINAL_ERRORS as error:
            if not (self._member and self._member.token_id == token.id):
                raise
            # The folder's own token is spent, but the CA may still renew an expired certificate.
            self._outage.report(error)
            return False
        return True

    async def _join_with_next_token(self) -> Joined:
        """Tries the token file now, and again whenever it changes or the certificate expires."""
        while True:
            if joined := await first_of(self._try_token(), self._until_token_may_be_due()):
                return joined

    async def _try_token(self) -> Joined:
        """It logs a failure, and then never returns."""
        try:
            if token := self._token_to_join_with():
                return await self._join(token)
            self._outage.forget()
        except MeshpassError as error:
            self._outage.report(error)
        return await forever()

    async def _until_token_may_be_due(self) -> None:
        def look() -> object:
            pair = self._identity and self._identity.workload.served.value.pair
            is_valid = pair and self._clock.now() < pair.expiry
            return self._options.token_file and stamp_of(self._options.token_file), is_valid

        seen = look()
        while look() == seen:
            await next_look()

    def _token_to_join_with(self) -> OfferedToken | None:
        """A token is due if it is new, or if it is a join token and the certificate has expired."""
        path, member = self._options.token_file, self._member
        if member and (not path or is_absent(path)):
            return None
        if not path:
            raise MeshpassError(f"{self._options.output} has not joined yet", "Give --token-file.")
        token = OfferedToken.read(path)
        if not member or member.token_id != token.id:
            return token
        issued = kept.load_credential(self._store)
        is_valid = issued and self._clock.now() < issued.credential.pair.expiry
        return token if token.target and not is_valid else None

    async def _join(self, token: OfferedToken) -> Joined:
        join = Join(self._options, token, self._member, self._store, self._clock)
        return await join.run(self._outage)

    def _adopt(self, joined: Joined) -> None:
        self._member, self._checks = joined.member, []
        joined.save(self._store)
        pair = joined.issued.credential.pair
        log.info("joined as %s, until %s", spiffe_id_of(pair.leaf), format_time(pair.expiry))

    def _status(self) -> CertsStatus:
        starting = ": ".join(filter(None, ["there is no certificate yet", self._outage.reason]))
        reasons = [check() for check in self._checks] or [starting]
        fault = self._identity.propagation.report.value.fault if self._identity else ""
        return CertsStatus(list(filter(None, reasons)), fault, Outage.standing())


async def _acknowledge_rotation(propagation: BundlePropagation) -> None:
    """A root rotation waits for the ACK. If the files' readers need longer, a later run acks."""
    waiting = propagation.is_waiting
    if waiting.value and await wait_at_most(_ACK_SECONDS, waiting.changed_from(True)):
        await asyncio.sleep(_DELIVERY_SECONDS)  # nothing answers an ACK
