"""TLS termination at a gateway."""

from envoy.extensions.transport_sockets.tls.v3 import tls_pb2

from meshpass._internal.xds import secret_names
from meshpass_istiod.config.common.tls_parameters import TlsParameters, usable_cipher_suites
from meshpass_istiod.config.gateway.server_tls import ServerTls
from meshpass_istiod.ir.credential_names import GrantedTls, client_roots_name, key_pair_names
from meshpass_istiod.xds.generators.fragments import Fields, extension
from meshpass_istiod.xds.generators.tls import contexts as tls


def gateway_tls(
    settings: ServerTls,
    trust_domains: tuple[str, ...],
    allowed: TlsParameters,
    *,
    http: bool,
    federated_domains: tuple[str, ...] = (),
) -> Fields:
    """`allowed` is the mesh's `meshMTLS` for ISTIO_MUTUAL, and otherwise its `tlsDefaults`."""
    common: Fields = {
        "tls_params": _tls_params(settings, allowed),
        "alpn_protocols": ["h2", "http/1.1"] if http else [],
        "tls_certificate_sds_secret_configs": _own_certificates(settings),
    }
    if settings.verifies_clients:
        form = roots_form(settings, federated_domains)
        common["combined_validation_context"] = {
            "default_validation_context": _client_checks(settings, trust_domains),
            "validation_context_sds_secret_config": _client_roots(settings, form),
        }
    context = tls_pb2.DownstreamTlsContext(
        common_tls_context=common,
        require_client_certificate={"value": settings.mode in ("MUTUAL", "ISTIO_MUTUAL")},
    )
    return extension("envoy.transport_sockets.tls", context)


def _tls_params(settings: ServerTls, allowed: TlsParameters) -> Fields:
    """A server's own settings replace `tlsDefaults`, but cannot loosen `meshMTLS`."""
    fields, is_mesh = tls.tls_params(allowed), settings.mode == "ISTIO_MUTUAL"
    least, most = settings.min_protocol_version, settings.max_protocol_version
    has_floor = is_mesh and allowed.min_protocol_version != "TLS_AUTO"
    if least != "TLS_AUTO" and not (has_floor and least < allowed.min_protocol_version):
        fields["tls_minimum_protocol_version"] = least.replace("SV", "Sv")
    if settings.cipher_suites and not (is_mesh and allowed.cipher_suites):
        fields["cipher_suites"] = usable_cipher_suites(settings.cipher_suites)
    return fields | {"tls_maximum_protocol_version": most.replace("SV", "Sv")}


def _own_certificates(settings: ServerTls) -> list[Fields]:
    if settings.mode == "ISTIO_MUTUAL":
        return [tls.mesh_secret(secret_names.IDENTITY)]
    return [*map(tls.credential_secret, key_pair_names(settings))] + [
        tls.file_secret(f"file-cert:{pair.server_certificate}~{pair.private_key}")
        for pair in settings.files
    ]


def roots_form(settings: ServerTls, federated_domains: tuple[str, ...]) -> str:
    """Returns how a server asks for the federated roots, or "" if it takes no foreign caller.

    Envoy's SPIFFE validator would skip a pinned certificate and a file of CRLs.
    """
    is_pinned = settings.verify_certificate_spki or settings.verify_certificate_hash
    if settings.mode != "ISTIO_MUTUAL" or is_pinned or settings.ca_crl or not federated_domains:
        return ""
    names = settings.subject_alt_names
    return tls.roots_form_for(names, federated_domains) if names else secret_names.FOR_ANY_PEER


def _client_roots(settings: ServerTls, form: str) -> Fields:
    if settings.mode == "ISTIO_MUTUAL":
        return tls.mesh_secret(secret_names.ROOTS, form)
    if name := client_roots_name(settings):
        return tls.credential_secret(name)
    return tls.file_secret(f"file-root:{settings.ca_certificates}")


def _client_checks(settings: ServerTls, trust_domains: tuple[str, ...]) -> Fields:
    peers = [*map(tls.peer_named, settings.subject_alt_names)]
    if not peers and settings.mode == "ISTIO_MUTUAL":
        peers = tls.anyone_in(trust_domains)
    return {
        "match_typed_subject_alt_names": peers,
        "verify_certificate_spki": settings.verify_certificate_spki,
        "verify_certificate_hash": settings.verify_certificate_hash,
        "crl": {"filename": settings.ca_crl} if settings.ca_crl else None,
        "trust_chain_verification": "ACCEPT_UNTRUSTED" if accepts_untrusted(settings) else None,
    }


def accepts_untrusted(settings: ServerTls) -> bool:
    return isinstance(settings, GrantedTls) and settings.accepts_untrusted
