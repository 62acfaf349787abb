"""Whether a pod or an account still exists, as far as its watch has seen."""

from collections import OrderedDict
from typing import Generic, TypeVar

from meshpass_istiod.authn.signed_token import SKEW_SECONDS
from meshpass_istiod.kube.informer import Informer, Name
from meshpass_istiod.kube.objects import Account, Pod

T = TypeVar("T", Account, Pod)

_REMEMBERED_DELETIONS = 10_000


def has_lapsed(item: Account | Pod, now: float) -> bool:
    """Says whether a deleted object's tokens have lapsed.

    As in Kubernetes, a finalizer keeps an object but not its credentials.
    """
    return item.deleted_at is not None and now > item.deleted_at + SKEW_SECONDS


class UidCache(Generic[T]):
    """Remembers deletions, as TokenReview repeats a yes for ten seconds after one."""

    def __init__(self, informer: Informer[T]) -> None:
        self._informer: Informer[T] = informer
        self._uids = {name: item.uid for name, item in informer.items.items()}
        self._deleted: OrderedDict[str, None] = OrderedDict()
        informer.on_change(self._take_in)

    def exists(self, name: Name, uid: str, now: float) -> bool | None:
        """Says whether the object with this UID exists.

        Returns None if the watch has not seen the UID, since the watch may be behind.
        """
        item = self._informer.items.get(name)
        if item and item.uid == uid:
            return not has_lapsed(item, now)
        return False if uid in self._deleted else None

    def _take_in(self, name: Name) -> None:
        before = self._uids.pop(name, None)
        if item := self._informer.items.get(name):
            self._uids[name] = item.uid
        if before and before != self._uids.get(name):
            self._deleted[before] = None
            if len(self._deleted) > _REMEMBERED_DELETIONS:
                self._deleted.popitem(last=False)
