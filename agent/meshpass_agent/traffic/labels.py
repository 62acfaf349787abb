"""Works out a record's labels. None comes from a request's host, path, method or headers."""

import re
import sys
from contextlib import suppress
from typing import NamedTuple, Self

from meshpass._internal.sidecar.traffic_records import (
    DESTINATION,
    HTTP,
    LABELS,
    SOURCE,
    TCP,
    RecordKey,
)
from meshpass._internal.sidecar.workload_labels import UNKNOWN, WorkloadLabels
from meshpass._internal.spiffe_id import SpiffeId
from meshpass._internal.xds.peer_lookup import PeerAnswer, PeerQuery

Labels = tuple[str, ...]  # the values in the order of `LABELS`, where an empty one is left out

_CLUSTER = re.compile(r"outbound\|\d+\|([^|]*)\|(.+)")
_KUBERNETES_HOST = re.compile(r"([^.]+)\.([^.]+)\.svc\..+")
_GRPC_STATUSES = frozenset(map(str, range(17)))
_GRPC_UNKNOWN = "2"


class Exchange(NamedTuple):
    """A kind of request or connection, with only what can be trusted of its peer."""

    key: RecordKey
    service: str
    subset: str
    own_id: SpiffeId | None
    peer_id: SpiffeId | None

    @classmethod
    def of(cls, key: RecordKey) -> Self:
        if key.reporter not in (SOURCE, DESTINATION):
            raise ValueError("unknown reporter")
        cluster = _CLUSTER.fullmatch(key.target)
        subset, service = cluster.groups() if cluster else ("", key.target)
        # Envoy also logs the certificate of a failed handshake. And an outside host's may name
        # anyone, but then the proxy has shown no SPIFFE ID of its own.
        own_id = _spiffe_id(key.own_principal) if key.connected else None
        peer_id = _spiffe_id(key.peer_principal) if own_id else None
        if not peer_id:
            key = key._replace(peer_certificate="", peer_principal="")
        return cls(key, service, subset, own_id, peer_id)

    @property
    def query(self) -> PeerQuery | None:
        """What to ask istiod, unless the peer is outside the mesh."""
        key = self.key
        proof = str(self.peer_id or ""), key.peer_certificate
        if key.reporter == DESTINATION:
            return PeerQuery("", key.peer_address, "", *proof) if self.peer_id else None
        if self.service == key.target:  # the cluster is no service's
            return None
        address, _, port = key.peer_address.replace(" ", "").rpartition(":")
        return PeerQuery(self.service, address.strip("[]"), port, *proof)


class Labeller(NamedTuple):
    """Labels the records of one proxy."""

    own: WorkloadLabels
    cluster: str  # of Kubernetes

    def labels_of(self, exchange: Exchange, answer: PeerAnswer | None) -> Labels:
        key, answer = exchange.key, answer or self._from_identity(exchange)
        is_source = key.reporter == SOURCE
        peer_cluster = UNKNOWN if answer.workload.workload_namespace == UNKNOWN else self.cluster
        own = (*self.own, self.cluster, str(exchange.own_id or UNKNOWN))
        peer = (*answer.workload, peer_cluster, str(exchange.peer_id or UNKNOWN))
        namespace = answer.service_namespace if is_source else self.own.workload_namespace
        values = (
            key.reporter,
            *((*own, *peer) if is_source else (*peer, *own)),
            *_service_labels(exchange.service, namespace),
            *_outcome(key),
            _security(exchange),
            exchange.subset,
            key.target if is_source else "",
            key.connected if key.protocol == HTTP else "",
        )
        return tuple(map(sys.intern, values))

    def _from_identity(self, exchange: Exchange) -> PeerAnswer:
        own, peer = exchange.own_id, exchange.peer_id
        if not (own and peer and own.trust_domain == peer.trust_domain):
            return PeerAnswer()
        known = WorkloadLabels(
            workload_namespace=peer.namespace, canonical_service=peer.service_account
        )
        return PeerAnswer(known)


def without(labels: Labels, dropped: frozenset[str]) -> Labels:
    if not dropped:
        return labels
    return tuple("" if name in dropped else x for name, x in zip(LABELS, labels, strict=True))


def as_overflow(labels: Labels) -> Labels:
    """Keeps only the labels that neither a peer nor a response decides."""
    reporter = labels[LABELS.index("reporter")]
    own = {f"{reporter}_{name}" for name in (*WorkloadLabels._fields, "cluster")}
    kept = own | {"reporter", "request_protocol"}
    return tuple(
        value if name in kept or not value else "overflow"
        for name, value in zip(LABELS, labels, strict=True)
    )


def _spiffe_id(uri: str) -> SpiffeId | None:
    with suppress(ValueError):
        return SpiffeId.parse(uri)
    return None


def _service_labels(host: str, namespace: str) -> tuple[str, str, str]:
    if parts := _KUBERNETES_HOST.fullmatch(host):
        return host, parts[1], parts[2]
    return (host, host, namespace) if host else (UNKNOWN, UNKNOWN, UNKNOWN)


def _outcome(key: RecordKey) -> tuple[str, str, str, str]:
    flags = key.flags or "-"
    if key.protocol == TCP:
        return TCP, "", "", flags
    if not key.grpc_status:
        return HTTP, key.status or "0", "", flags
    # A server may send any number.
    status = key.grpc_status if key.grpc_status in _GRPC_STATUSES else _GRPC_UNKNOWN
    return "grpc", key.status or "0", status, flags


def _security(exchange: Exchange) -> str:
    if exchange.own_id:
        return "mutual_tls"
    return "none" if exchange.key.connected else UNKNOWN
