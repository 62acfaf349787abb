"""How an agent asks istiod which workloads its Envoy's peers are, for the labels of its metrics.

Proxies tell each other nothing, so there is no header to forge or to leak. The agent sends a
request of `TYPE_URL` on Envoy's stream, and sends no other until it has the response. Neither is
a subscription, and the response is not acknowledged.
"""

import json
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from meshpass._internal.sidecar.workload_labels import UNKNOWN, WorkloadLabels
from meshpass._internal.xds import type_urls
from meshpass._internal.xds.open_connections import callers_in, put_callers
from meshpass._internal.xds.subscription import Request
from meshpass._internal.xds.variants import SOTW, Variant

TYPE_URL = type_urls.PREFIX + "meshpass.v1.PeerLookup"
MOST_QUERIES = 500  # in one request


class PeerQuery(NamedTuple):
    """A peer as Envoy saw it. A server has a host and a port, and a caller has neither."""

    host: str
    address: str
    port: str
    principal: str  # empty unless the mesh's mutual TLS proved it
    # A caller's serial, which proves that it called. For a server it is any text that changes when
    # another Pod gets the address.
    certificate: str = ""


class PeerAnswer(NamedTuple):
    workload: WorkloadLabels = WorkloadLabels()
    service_namespace: str = UNKNOWN


def request_for(variant: Variant, queries: Iterable[PeerQuery]) -> bytes:
    request = variant.request(type_url=TYPE_URL)
    put_callers(request, map(" ".join, queries))
    return bytes(request.SerializeToString())


def queries_in(request: Request) -> list[PeerQuery]:
    """Leaves out what cannot be read, and what is past the limit."""
    named = (name.split(" ") for name in callers_in(request)[:MOST_QUERIES])
    return [PeerQuery(*parts) for parts in named if len(parts) == len(PeerQuery._fields)]


def response_with(variant: Variant, answers: Mapping[PeerQuery, PeerAnswer]) -> bytes:
    body = {"type_url": TYPE_URL, "value": json.dumps(list(answers.items())).encode()}
    resource = body if variant is SOTW else {"name": "peers", "resource": body}
    return bytes(variant.response(type_url=TYPE_URL, resources=[resource]).SerializeToString())


def answers_in(variant: Variant, payload: bytes) -> dict[PeerQuery, PeerAnswer]:
    """Returns none if they cannot be read, as from an istiod that does not know the type."""
    try:
        (resource,) = variant.parse_response(payload).resources
        return {
            PeerQuery(*query): PeerAnswer(WorkloadLabels._make(map(str, labels)), str(namespace))
            for query, (labels, namespace) in json.loads(
                (resource if variant is SOTW else resource.resource).value
            )
        }
    except (ValueError, TypeError):
        return {}
