"""Build once, send many."""

from collections.abc import Callable
from functools import wraps
from typing import ParamSpec
from weakref import WeakValueDictionary

from meshpass._internal.xds.resource import Resource

P = ParamSpec("P")


def shared(generate: Callable[P, Resource]) -> Callable[P, Resource]:
    """Equal inputs give the very same resource, for as long as any proxy's view holds it."""
    built: WeakValueDictionary[object, Resource] = WeakValueDictionary()

    @wraps(generate)
    def lookup(*inputs: P.args, **named: P.kwargs) -> Resource:
        key = (inputs, *named.items())
        if (resource := built.get(key)) is None:
            resource = built[key] = generate(*inputs, **named)
        return resource

    return lookup
