"""What a proxy's Pod or WorkloadEntry is looked up by."""

from typing import NamedTuple

from meshpass._internal.spiffe_id import SpiffeId
from meshpass_istiod.model.services import Pairs


class NodeClaims(NamedTuple):
    identity: SpiffeId  # proven
    name: str
    is_bound_to_pod: bool  # then `name` is proven too: it is its token's pod
    addresses: tuple[str, ...]
    labels: Pairs
    static_labels: Pairs = ()  # those of them that its own settings give
