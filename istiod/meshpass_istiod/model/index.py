"""Look-ups that are kept current one item at a time."""

from collections.abc import Hashable, Iterable, Iterator, Mapping, Set
from typing import Generic, TypeVar

from meshpass_istiod.model.services import Pairs

Term = TypeVar("Term", bound=Hashable)
Item = TypeVar("Item", bound=Hashable)


class Index(Generic[Term, Item]):
    def __init__(self) -> None:
        self._items: dict[Term, set[Item]] = {}
        self._terms: dict[Item, tuple[Term, ...]] = {}

    def __getitem__(self, term: Term) -> Set[Item]:
        return self._items.get(term, frozenset())

    def terms(self) -> Iterable[Term]:
        return self._items.keys()

    def terms_of(self, item: Item) -> tuple[Term, ...]:
        return self._terms.get(item, ())

    def file(self, item: Item, terms: Iterable[Term]) -> None:
        """Under these terms, in place of those that it had."""
        for term in self._terms.pop(item, ()):
            self._items[term].remove(item)
            if not self._items[term]:
                del self._items[term]
        if distinct := tuple(set(terms)):
            self._terms[item] = distinct
            for term in distinct:
                self._items.setdefault(term, set()).add(item)


class Selectors(Generic[Item]):
    """Finds what selects a workload, with one look-up for each set of label names in use."""

    def __init__(self) -> None:
        self._by_names: Index[tuple[str, ...], Item] = Index()
        self._by_selector: Index[tuple[str, Pairs], Item] = Index()

    def file(self, item: Item, namespace: str, selector: Pairs) -> None:
        """An empty selector selects nothing."""
        self._by_names.file(item, [tuple(name for name, _ in selector)] if selector else [])
        self._by_selector.file(item, [(namespace, selector)] if selector else [])

    def selecting(self, namespace: str, labels: Mapping[str, str]) -> Iterator[Item]:
        for names in self._by_names.terms():
            if all(name in labels for name in names):
                selector = tuple((name, labels[name]) for name in names)
                yield from self._by_selector[namespace, selector]
