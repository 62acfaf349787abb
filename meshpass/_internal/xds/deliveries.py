"""The responses of one type that a client has yet to answer, or has rejected.

A client may drop all of a response for one bad resource in it, and does not say which. So nothing
of it is sent again until one of its resources is edited; then the others get another try. Each try
has fewer names than the last, so there is no loop.
"""

from dataclasses import dataclass

MOST_REMEMBERED = 32  # a client need never answer


@dataclass(slots=True)
class _Delivery:
    nonce: str
    names: frozenset[str]
    is_outdated: bool = False  # then `names` are those that have not been edited since
    reason: str = ""


class Deliveries:
    """Tracks by nonce which responses of one type a client has yet to ACK, or has NACKed."""

    def __init__(self) -> None:
        self._count = 0
        self._unanswered: list[_Delivery] = []
        self._rejected: list[_Delivery] = []

    @property
    def awaiting_answer(self) -> bool:
        return bool(self._unanswered)

    @property
    def rejection(self) -> str | None:
        return self._rejected[-1].reason if self._rejected else None

    def is_stale(self, nonce: str) -> bool:
        return bool(self._count and nonce) and nonce != str(self._count)

    def add(self, names: frozenset[str]) -> str:
        """Returns the response's nonce. One that replaces all before it needs no names."""
        self._count += 1
        delivery = _Delivery(str(self._count), names)
        self._unanswered = [*self._unanswered, delivery][-MOST_REMEMBERED:]
        return delivery.nonce

    def answer(self, nonce: str, rejection: str | None) -> None:
        """Only the first answer counts: later requests repeat the nonce of a rejected response."""
        nonces = [item.nonce for item in self._unanswered]
        if nonce not in nonces:
            return
        position = nonces.index(nonce)
        delivery, self._unanswered = self._unanswered[position], self._unanswered[position + 1 :]
        self._rejected = [
            item for item in self._rejected if item.is_outdated or not item.names <= delivery.names
        ]
        if rejection is not None:
            delivery.reason = rejection
            self._rejected = [*self._rejected, delivery][-MOST_REMEMBERED:]

    def retries_after(self, edited: frozenset[str]) -> frozenset[str]:
        """The names that now get another try."""
        for item in (*self._unanswered, *self._rejected):
            if not item.names.isdisjoint(edited):
                item.names, item.is_outdated = item.names - edited, True
        outdated = [item.names for item in self._rejected if item.is_outdated]
        self._rejected = [item for item in self._rejected if not item.is_outdated]
        return frozenset[str]().union(*outdated)
