"""The authenticated streams that are open at this replica."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial

from meshpass_istiod.authn.caller import Caller
from meshpass_istiod.ca.keys.mesh_roots import MeshRoots
from meshpass_istiod.ca.rotation.ledger import Ledger, WorkloadInstance

_LONGEST_INSTANCE = 200


def instance_of(caller: Caller, node_id: str = "") -> WorkloadInstance:
    instance = "" if caller.pod else node_id[:_LONGEST_INSTANCE] or caller.address
    return WorkloadInstance(str(caller.identity), caller.pod, instance)


@dataclass(eq=False)
class Attendee:
    party: WorkloadInstance
    unnamed: WorkloadInstance  # as the ledger has it, if its agent gives no node id with a CSR
    answers: bool  # it is the root stream of our agent, whose ACK speaks for its consumers
    held: MeshRoots | None = None  # the last bundle that it acknowledged


class Roll:
    def __init__(self, ledger: Ledger) -> None:
        self.attendees: set[Attendee] = set()
        self._ledger = ledger

    @contextmanager
    def present(
        self, caller: Caller, node_id: str, *, answers: bool
    ) -> Iterator[Callable[[MeshRoots], None]]:
        """Yields what to call with each bundle that the stream acknowledges."""
        attendee = Attendee(instance_of(caller, node_id), instance_of(caller), answers)
        self.attendees.add(attendee)
        try:
            yield partial(self._acknowledge, attendee)
        finally:
            self.attendees.remove(attendee)

    def _acknowledge(self, attendee: Attendee, roots: MeshRoots) -> None:
        if attendee.answers and attendee.held != roots:
            attendee.held = roots
            if roots.wants_compliance:
                self._ledger.note_answer(attendee.party, roots.generation)
