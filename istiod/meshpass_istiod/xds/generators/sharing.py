"""Caches generators' results, so that a resource is built once for any number of proxies."""

from collections.abc import Callable
from functools import wraps
from typing import ParamSpec, TypeVar
from weakref import WeakValueDictionary

P = ParamSpec("P")
T = TypeVar("T")


def shared(generate: Callable[P, T]) -> Callable[P, T]:
    """Equal inputs give the very same resource, for as long as any proxy's view holds it."""
    built: WeakValueDictionary[object, T] = WeakValueDictionary()

    @wraps(generate, updated=())
    def lookup(*inputs: P.args, **named: P.kwargs) -> T:
        key = (inputs, *named.items())
        if (resource := built.get(key)) is None:
            resource = built[key] = generate(*inputs, **named)
        return resource

    return lookup
