"""Decides which Secrets and ConfigMaps a Gateway's references to certificates may have."""

from typing import NamedTuple

from meshpass_istiod.config.diagnostics import FieldPath
from meshpass_istiod.config.gateway_api.gateway import KubernetesGateway
from meshpass_istiod.config.gateway_api.references import ObjectReference
from meshpass_istiod.config.resources import ConfigResource, Key
from meshpass_istiod.ir.credential_names import (
    NO_CREDENTIAL,
    granted_config_map,
    granted_secret,
    key_pair_name,
    roots_name,
)
from meshpass_istiod.translate.gateway_api.grants import Grants, not_granted
from meshpass_istiod.translate.gateway_api.outcomes import RESOLVED_REFS, Condition


class Certificate(NamedTuple):
    """One reference to a key pair or to CAs. Whether that exists is found out later."""

    credential: str
    sds_name: str
    path: FieldPath
    reason: str  # for the status, if the object is missing or unusable
    fault: Condition | None = None  # of the reference itself


class ClientCas(NamedTuple):
    """The CAs against which the listeners of one port check their clients."""

    certificates: tuple[Certificate, ...]
    admits_anyone: bool

    @property
    def credentials(self) -> tuple[str, ...]:
        return tuple(item.credential for item in self.certificates if not item.fault)


def key_pair(
    owner: Key, reference: ObjectReference, path: FieldPath, grants: Grants, reason: str
) -> Certificate:
    target = reference.key(owner.namespace)
    if not grants.permits(owner, target):
        return _refused("RefNotPermitted", not_granted(owner, target), path)
    if (target.group, target.kind) != ("", "Secret"):
        return _refused(reason, "a certificate must be a Secret of the core group", path)
    credential = granted_secret(*target.namespaced_name)
    return Certificate(credential, key_pair_name(credential), path, reason)


def client_cas(
    gateway: ConfigResource[KubernetesGateway], port: int, grants: Grants
) -> ClientCas | None:
    frontend = gateway.spec.tls.frontend
    settings = frontend.default
    path: FieldPath = ("default",)
    for index, item in enumerate(frontend.per_port):
        if item.port == port:
            settings, path = item.tls, ("perPort", index, "tls")
    if not (validation := settings.validation):
        return None
    path = ("spec", "tls", "frontend", *path, "validation", "caCertificateRefs")
    certificates = (
        _ca(gateway.key, reference, (*path, index), grants)
        for index, reference in enumerate(validation.ca_certificate_refs)
    )
    return ClientCas(tuple(certificates), validation.mode == "AllowInsecureFallback")


def _ca(owner: Key, reference: ObjectReference, path: FieldPath, grants: Grants) -> Certificate:
    target = reference.key(owner.namespace)
    if not grants.permits(owner, target):
        return _refused("RefNotPermitted", not_granted(owner, target), path)
    if target.group or target.kind not in ("ConfigMap", "Secret"):
        return _refused("InvalidCACertificateKind", "a CA must be a ConfigMap or a Secret", path)
    granted = granted_secret if target.kind == "Secret" else granted_config_map
    credential = granted(*target.namespaced_name)
    return Certificate(credential, roots_name(credential), path, "InvalidCACertificateRef")


def _refused(reason: str, message: str, path: FieldPath) -> Certificate:
    fault = Condition.unmet(RESOLVED_REFS, reason, message, path)
    return Certificate(NO_CREDENTIAL, "", path, reason, fault)
