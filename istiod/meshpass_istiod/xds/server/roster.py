"""The streams that are open at this replica, for those who ask how the proxies stand."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from meshpass_istiod.authn.caller import Caller
from meshpass_istiod.ca.rotation.ledger import WorkloadInstance
from meshpass_istiod.ca.rotation.roll import instance_of
from meshpass_istiod.xds.server.stream import Stream


class Member(NamedTuple):
    stream: Stream
    parties: tuple[WorkloadInstance, ...]  # under which the ledger may have its certificate
    connected_at: float


class Roster:
    def __init__(self) -> None:
        self.members: set[Member] = set()

    @contextmanager
    def listing(self, stream: Stream, caller: Caller | None, node_id: str) -> Iterator[None]:
        parties = (instance_of(caller, node_id), instance_of(caller)) if caller else ()
        self.members.add(member := Member(stream, parties, time.time()))
        try:
            yield
        finally:
            self.members.remove(member)
