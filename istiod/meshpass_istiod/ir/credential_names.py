"""The SDS resource names of a proxy's credentials, and the Secrets that they refer to."""

from typing import NamedTuple, Self

from meshpass_istiod.config.destination_rule.client_tls import ClientTls
from meshpass_istiod.config.gateway.server_tls import ServerTls

ROOTS_SUFFIX = "-cacert"

# Istio tells the two by the suffix alone, and so fails a certificate whose name has it.
_PAIR, _ROOTS = "kubernetes://", "kubernetes-roots://"


class CredentialRef(NamedTuple):
    """The key pair or trusted CAs that an SDS resource name asks for, and their Secrets."""

    is_roots: bool
    secrets: tuple[str, ...]  # the first that exists has it

    @classmethod
    def named(cls, sds_name: str) -> Self:
        name = sds_name.partition("://")[2]
        if not sds_name.startswith(_ROOTS):
            return cls(False, (name,))
        return cls(True, tuple(dict.fromkeys((name, name.removesuffix(ROOTS_SUFFIX)))))


def key_pair_names(settings: ServerTls) -> list[str]:
    return [_PAIR + name for name in settings.credentials]


def client_roots_name(settings: ServerTls) -> str | None:
    names = (settings.ca_cert_credential_name, *(x + ROOTS_SUFFIX for x in settings.credentials))
    name = next(filter(None, names), None)
    return _ROOTS + name if name and settings.verifies_clients else None


def client_pair_name(settings: ClientTls) -> str | None:
    is_needed = settings.credential and settings.mode == "MUTUAL"
    return _PAIR + settings.credential if is_needed else None


def server_roots_name(settings: ClientTls) -> str | None:
    is_needed = settings.credential and not settings.insecure_skip_verify
    return _ROOTS + settings.credential + ROOTS_SUFFIX if is_needed else None


def client_secret_names(settings: ClientTls) -> list[str]:
    return [*filter(None, (client_pair_name(settings), server_roots_name(settings)))]


def secret_names_of(settings: ServerTls) -> list[str]:
    return [*key_pair_names(settings), *filter(None, [client_roots_name(settings)])]
