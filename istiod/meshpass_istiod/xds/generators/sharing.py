"""Caches generators' results, so that a resource is built once for any number of proxies."""

from collections.abc import Callable
from functools import wraps
from typing import ParamSpec, TypeVar
from weakref import WeakValueDictionary

from meshpass._internal.pacing import Steps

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


def shared_in_steps(generate: Callable[P, Steps[T]]) -> Callable[P, Steps[T]]:
    """Is `shared` for a long computation. Only a finished result is cached."""
    built: WeakValueDictionary[object, T] = WeakValueDictionary()

    @wraps(generate, updated=())
    def lookup(*inputs: P.args, **named: P.kwargs) -> Steps[T]:
        key = (inputs, *named.items())
        if (resource := built.get(key)) is None:
            resource = built.setdefault(key, (yield from generate(*inputs, **named)))
        return resource

    return lookup
