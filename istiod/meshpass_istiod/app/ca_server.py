"""Builds the server that signs CSRs."""

from functools import partial

from meshpass._internal.certificates import dns_names_of
from meshpass._internal.watched import Watched
from meshpass_istiod.admin.other_replicas import OtherReplicas, reports_in
from meshpass_istiod.app.assembly import Assembly
from meshpass_istiod.app.ca_state import CaState
from meshpass_istiod.app.issuer_source import serving_hosts
from meshpass_istiod.authn.authenticator import Authenticator
from meshpass_istiod.ca.keys.keys import Keys
from meshpass_istiod.ca.server import audit
from meshpass_istiod.ca.server.csr_signing import MAX_WAITING, CertificateService
from meshpass_istiod.ca.server.csr_validation import Lifetimes
from meshpass_istiod.ca.server.name_policy import NamePolicy
from meshpass_istiod.ca.server.service_names import ServiceSelectors
from meshpass_istiod.ca.server.signing_scheduler import SigningScheduler
from meshpass_istiod.config.mesh.settings import MeshConfig
from meshpass_istiod.replicas.status_store import ReplicaStatusStore
from meshpass_istiod.serving.metrics import Reading
from meshpass_istiod.serving.serving_certificate import ServingCertificate


def start_certificate_service(
    parts: Assembly,
    keys: Keys,
    authenticator: Authenticator,
    ca_state: CaState,
    serving: ServingCertificate,
    mesh: Watched[MeshConfig],
) -> CertificateService:
    audit.keep_audit_on()
    scheduler = SigningScheduler[bytes](MAX_WAITING, parts.clock)
    parts.run(scheduler.run())
    Reading("meshpass_ca_waiting_requests", "Requests in the CA's queue.", partial(len, scheduler))
    lifetimes = Lifetimes(parts.settings.default_ttl, parts.settings.max_ttl)
    others = _other_replicas(parts)
    parts.run(others.run())
    ca_state.revocations.verify_may_restrict = others.verify_none_is_older
    return CertificateService(
        keys,
        lifetimes,
        authenticator,
        _name_policy(parts, serving, others, mesh),
        ca_state.revocations,
        ca_state.tracker.ledger,
        scheduler,
        parts.clock,
    )


def _other_replicas(parts: Assembly) -> OtherReplicas:
    if parts.cluster:
        store = ReplicaStatusStore(parts.cluster.api, parts.namespace, parts.clock)
        return OtherReplicas(store.reports, parts.clock)
    assert parts.state is not None  # the command line needs one or the other
    return OtherReplicas(partial(reports_in, parts.state), parts.clock)


def _name_policy(
    parts: Assembly, serving: ServingCertificate, others: OtherReplicas, mesh: Watched[MeshConfig]
) -> NamePolicy:
    async def istiod_hosts() -> list[str]:
        pair = serving.current()
        own = [*serving_hosts(parts, mesh.value), *(dns_names_of(pair.leaf) if pair else ())]
        return list({*own, *await others.hosts()})

    services = ServiceSelectors(parts.cluster) if parts.cluster else None
    if services:
        parts.run(services.run())
    namespaces = (parts.namespace, "istio-system")
    return NamePolicy(mesh, services, parts.flags.domain, istiod_hosts, namespaces)
