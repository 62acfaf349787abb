"""Registers VMs as they connect, and records their health.

One loop compares each entry with the streams that this replica has, and writes the difference.
The entry's annotations name the replica in control, which renews them. Any replica cleans up
an entry whose annotations it has seen unchanged for too long, so clocks need not agree.
"""

import asyncio
import time
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass
from typing import NoReturn

import grpc
from msgspec.structs import replace

from meshpass._internal.clock import Clock, to_datetime
from meshpass._internal.errors import MeshpassError
from meshpass._internal.logs import get_logger
from meshpass._internal.outage import Outage
from meshpass._internal.tasks import wait_at_most
from meshpass_istiod.autoregistration.entries import belongs_to, entry_for, is_registered, key_for
from meshpass_istiod.autoregistration.entry_store import EntryStore
from meshpass_istiod.autoregistration.returning_vms import Vm
from meshpass_istiod.autoregistration.settings import RegistrationSettings
from meshpass_istiod.config.resources import Key
from meshpass_istiod.config.validation import is_health_checked
from meshpass_istiod.sources.registry import Entry, Registry
from meshpass_istiod.translate.node import NodeError, ProxyNode

log = get_logger("registration")

_CONTROLLER = "istio.io/workloadController"
_CONNECTED, _DISCONNECTED = "istio.io/connectedAt", "istio.io/disconnectedAt"
_CONTROL = (_CONTROLLER, _CONNECTED, _DISCONNECTED)
_OUR_PREFIX = "meshpass/"
_RENEW_AFTER, _ABANDONED_AFTER = 10, 30  # in grace periods
_ISTIOS_SECONDS = 45 * 60  # Istio renews only as a proxy reconnects, each half hour
_TIMEOUT_SECONDS = 10
_WRITERS = 16
_LONGEST_FAULT = 1024


@dataclass(eq=False)
class _Stream:
    node: ProxyNode
    is_new: bool = True  # so it takes control from any other replica
    is_healthy: bool | None = None
    fault: str = ""
    written_fault: str = ""


class AutoRegistration:
    """Keeps the WorkloadEntries of VMs in step with their proxies' connections and health."""

    def __init__(
        self,
        settings: RegistrationSettings,
        registry: Registry,
        store: EntryStore,
        server: str,
        clock: Clock,
    ) -> None:
        self._is_enabled, self._grace = settings.is_enabled, settings.grace_seconds
        self._name = _OUR_PREFIX + server
        self._clock = clock
        self._registry = registry
        self._store = store
        self._streams: dict[Key, list[_Stream]] = {}  # the newest last
        self._seen_since: dict[Key, tuple[object, float]] = {}
        self._problems: dict[Key, str] = {}
        self._failing_writes: dict[Key, Outage] = {}
        self._wake = asyncio.Event()
        self._writers = asyncio.Semaphore(_WRITERS)

    @asynccontextmanager
    async def connected(self, node: ProxyNode) -> AsyncIterator[Callable[[str | None], None]]:
        """Held for the life of an authenticated proxy's stream. Raises `NodeError` to refuse it.

        Yields what takes each health report: None for healthy, or else the reason.
        """
        if node.register_in_group:
            if not self._is_enabled:
                raise NodeError("auto-registration is off", grpc.StatusCode.FAILED_PRECONDITION)
            entry_for(node, self._registry)
        elif node.claims.is_bound_to_pod:
            yield lambda _: None
            return
        key, stream = key_for(node), _Stream(node)

        def report(fault: str | None) -> None:
            stream.is_healthy = fault is None
            stream.fault = "" if fault is None else fault[:_LONGEST_FAULT] or "unhealthy"
            self._look_at(key, stream)

        self._streams.setdefault(key, []).append(stream)
        try:
            self._look_at(key, stream)
            if node.register_in_group:
                await self._until_registered(key, node)
            yield report
        finally:
            self._streams[key].remove(stream)
            if not self._streams[key]:
                del self._streams[key]
            self._look_at(key, stream)

    def known_vms(self) -> set[Vm]:
        """Returns the connected VMs whose entries are in place, and whose health is known."""
        return {
            Vm(*stream.node.claims.identity[1:], address)
            for key, streams in self._streams.items()
            for stream in streams
            if self._is_known(self._registry.entries.get(key), stream)
            for address in stream.node.claims.addresses
        }

    @staticmethod
    def _is_known(entry: Entry | None, stream: _Stream) -> bool:
        if entry is None:
            return not stream.node.register_in_group
        return entry.is_healthy or stream.is_healthy is False

    def _look_at(self, key: Key, stream: _Stream) -> None:
        entry = self._registry.entries.get(key)
        if stream.node.register_in_group or (entry and is_health_checked(entry.annotations)):
            self._wake.set()

    async def _until_registered(self, key: Key, node: ProxyNode) -> None:
        """Waits for the entry, or the proxy's first configuration would go by its own labels."""
        try:
            async with asyncio.timeout(_TIMEOUT_SECONDS):
                await self._registry.entries_version.wait_for(
                    lambda _: key in self._registry.entries
                )
        except TimeoutError:
            cause = self._problems.get(key, "it has not appeared yet")
            raise NodeError(
                f"cannot register {key}: {cause}", grpc.StatusCode.UNAVAILABLE
            ) from None
        entry_for(node, self._registry)  # another identity may have come first

    async def run(self) -> NoReturn:
        with self._registry.entries_version.waking(self._wake):
            while True:
                self._wake.clear()
                await self._tend_all()
                await wait_at_most(min(self._grace / 4, 1), self._wake.wait())

    async def _tend_all(self) -> None:
        entries = self._registry.entries
        keys = self._streams.keys() | {
            key
            for key, entry in entries.items()
            if _CONTROLLER in entry.annotations and self._registry.is_discovered(key)
        }
        self._seen_since = {key: seen for key, seen in self._seen_since.items() if key in keys}
        self._problems = {key: text for key, text in self._problems.items() if key in keys}
        for key in self._failing_writes.keys() - keys:
            self._failing_writes.pop(key).forget()
        async with asyncio.TaskGroup() as writes:
            for key in keys:
                seen, stream = entries.get(key), self._stream_in_control(key)
                wanted = self._wanted(key, seen, stream)
                if wanted != seen or (seen and stream and stream.fault != stream.written_fault):
                    writes.create_task(self._write(key, seen, wanted, stream))
                elif stream and key in self._failing_writes:  # someone else has written it
                    self._failing_writes.pop(key).forget()

    def _stream_in_control(self, key: Key) -> _Stream | None:
        """Any proxy can name an entry, but only one with its service account controls it."""
        entry = self._registry.entries.get(key)
        for stream in reversed(self._streams.get(key, ())):
            if entry and not belongs_to(entry, stream.node):
                continue
            if stream.node.register_in_group or (entry and is_health_checked(entry.annotations)):
                return stream
        return None

    def _wanted(self, key: Key, seen: Entry | None, stream: _Stream | None) -> Entry | None:
        if stream is None:
            return seen and self._unattended(seen)
        entry = seen
        if stream.node.register_in_group:
            try:
                made = entry_for(stream.node, self._registry)
            except NodeError as error:
                self._report(key, error)
                return None if seen and is_registered(seen, self._registry) else seen
            if seen is None:
                return self._attended(replace(made, is_healthy=False), stream, is_due=True)
            kept = {name: seen.annotations[name] for name in _CONTROL if name in seen.annotations}
            is_healthy = seen.is_healthy and is_health_checked(seen.annotations)
            annotations = made.annotations | kept
            entry = replace(seen, spec=made.spec, annotations=annotations, is_healthy=is_healthy)
        if seen is None or entry is None:
            return None
        age, is_connected = self._age_of(seen), _CONNECTED in seen.annotations
        if is_connected and seen.annotations.get(_CONTROLLER) == self._name:
            stream.is_new = False
            return self._attended(entry, stream, is_due=age > _RENEW_AFTER * self._grace)
        if stream.is_new or not is_connected or age > self._lifetime_of(seen):
            return self._attended(entry, stream, is_due=True)
        return seen  # the proxy has moved to another replica, and this stream is about to end

    def _attended(self, entry: Entry, stream: _Stream, *, is_due: bool) -> Entry:
        is_healthy = entry.is_healthy if stream.is_healthy is None else stream.is_healthy
        entry = replace(entry, is_healthy=is_healthy or not is_health_checked(entry.annotations))
        return self._marked(entry, _CONNECTED) if is_due else entry

    def _unattended(self, entry: Entry) -> Entry | None:
        annotations = entry.annotations
        if _CONTROLLER not in annotations:
            return entry
        if annotations[_CONTROLLER] == self._name and _CONNECTED in annotations:
            return self._marked(entry, _DISCONNECTED)
        if self._age_of(entry) < self._lifetime_of(entry):
            return entry
        if is_registered(entry, self._registry):
            return None
        is_healthy = not is_health_checked(annotations)
        return replace(entry, annotations=_without_control(entry), is_healthy=is_healthy)

    def _marked(self, entry: Entry, event: str) -> Entry:
        now = to_datetime(self._clock.now()).strftime("%Y-%m-%dT%H:%M:%S.%fZ")
        marks = {_CONTROLLER: self._name, event: now}
        return replace(entry, annotations=_without_control(entry) | marks)

    def _age_of(self, entry: Entry) -> float:
        """Returns for how long the entry's controller has been seen to write nothing."""
        marks, now = tuple(map(entry.annotations.get, _CONTROL)), time.monotonic()
        if entry.key not in self._seen_since or self._seen_since[entry.key][0] != marks:
            self._seen_since[entry.key] = marks, now
        return now - self._seen_since[entry.key][1]

    def _lifetime_of(self, entry: Entry) -> float:
        if _CONNECTED not in entry.annotations:
            return self._grace
        is_ours = entry.annotations.get(_CONTROLLER, "").startswith(_OUR_PREFIX)
        return _ABANDONED_AFTER * self._grace if is_ours else _ISTIOS_SECONDS

    async def _write(
        self, key: Key, seen: Entry | None, wanted: Entry | None, stream: _Stream | None
    ) -> None:
        fault = stream.fault if stream else ""
        try:
            async with self._writers:
                is_written = await self._store.replace(key, seen, wanted, fault)
            if stream and is_written:
                stream.written_fault = fault
            self._problems.pop(key, None)
            if key in self._failing_writes:
                self._failing_writes.pop(key).clear()
        except MeshpassError as error:
            self._problems[key] = str(error)
            outage = Outage(log, f"cannot maintain {key}", f"wrote {key}", "write", drains=False)
            self._failing_writes.setdefault(key, outage).report(error)
            if stream is None:  # its controller may be just as unable to renew it
                self._seen_since.pop(key, None)

    def _report(self, key: Key, error: MeshpassError) -> None:
        if self._problems.get(key) != str(error):
            self._problems[key] = str(error)
            log.warning("cannot maintain %s: %s", key, error)


def _without_control(entry: Entry) -> dict[str, str]:
    return {name: value for name, value in entry.annotations.items() if name not in _CONTROL}
