"""Who is behind a call, as its credential proves."""

from collections.abc import Awaitable, Callable
from typing import NamedTuple

from meshpass._internal import rpc
from meshpass._internal.spiffe_id import SpiffeId


class Caller(NamedTuple):
    identity: SpiffeId
    pod: str = ""  # the name of the pod that its token is bound to


Identify = Callable[[rpc.Context], Awaitable[Caller]]
