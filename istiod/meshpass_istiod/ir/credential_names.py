"""The SDS resource names of a proxy's credentials, and the Secrets that they refer to.

A bare name is a Secret beside the proxy, which the proxy's account needs permission for. A name
such as `secret:shop/tls` or `configmap:shop/ca` is granted: translation has decided that the proxy
may have it. No user can write one, as a Secret's name has no colon or slash.
"""

from collections.abc import Iterable
from typing import NamedTuple, Self

from meshpass_istiod.config.destination_rule.client_tls import ClientTls, GrantedClientTls
from meshpass_istiod.config.gateway.server_tls import ServerTls

ROOTS_SUFFIX = "-cacert"

# Istio tells the two by the suffix alone, and so fails a certificate whose name has it.
_PAIR, _ROOTS = "kubernetes://", "kubernetes-roots://"
_SECRET, _CONFIG_MAP = "secret", "configmap"
_AND = ","

NO_CREDENTIAL = f"{_SECRET}:/"  # it stands for an invalid reference, and never exists


class GrantedTls(ServerTls, frozen=True):
    """The TLS of a Gateway API listener. Its credentials are checked where they are granted."""

    accepts_untrusted: bool = False  # it asks clients for a certificate, and takes any or none

    def __post_init__(self) -> None:
        pass


class CredentialPlace(NamedTuple):
    """The object that a credential's name stands for."""

    namespace: str
    name: str
    is_granted: bool
    is_config_map: bool

    @classmethod
    def named(cls, credential: str, own_namespace: str) -> Self:
        kind, _, rest = credential.rpartition(":")
        namespace, slash, name = rest.rpartition("/")
        return cls(namespace if slash else own_namespace, name, bool(kind), kind == _CONFIG_MAP)


class CredentialRef(NamedTuple):
    """The key pair or trusted CAs that an SDS resource name asks for, and their Secrets."""

    is_roots: bool
    secrets: tuple[str, ...]  # the first that exists has it, unless the name is a union

    @classmethod
    def named(cls, sds_name: str) -> Self:
        name = sds_name.partition("://")[2]
        if not sds_name.startswith(_ROOTS):
            return cls(False, (name,))
        if "/" in name or _AND in name:
            return cls(True, tuple(filter(None, name.split(_AND))))
        return cls(True, tuple(dict.fromkeys((name, name.removesuffix(ROOTS_SUFFIX)))))


def granted_secret(namespace: str, name: str) -> str:
    return f"{_SECRET}:{namespace}/{name}"


def granted_config_map(namespace: str, name: str) -> str:
    return f"{_CONFIG_MAP}:{namespace}/{name}"


def checked_credential(credential: str, own_namespace: str) -> str:
    """Returns the name under which a granted Secret needs the proxy's own permission."""
    place = CredentialPlace.named(credential, own_namespace)
    if place.is_config_map or credential == NO_CREDENTIAL:
        return credential
    return place.name if place.namespace == own_namespace else f"{place.namespace}/{place.name}"


def any_of_credentials(credentials: Iterable[str]) -> str:
    """Names the CAs of several credentials. A lone one ends in a comma, so it has no fallback."""
    names = list(dict.fromkeys(credentials))
    return _AND.join(names) + _AND * (len(names) == 1 and "/" not in names[0])


def is_union(sds_name: str) -> bool:
    """Says whether it asks for the CAs of several objects at once."""
    return _AND in sds_name.removesuffix(_AND)


def key_pair_name(credential: str) -> str:
    return _PAIR + credential


def roots_name(*credentials: str) -> str:
    return _ROOTS + any_of_credentials(credentials)


def key_pair_names(settings: ServerTls) -> list[str]:
    return [*map(key_pair_name, settings.credentials)]


def client_roots_name(settings: ServerTls) -> str | None:
    names = (settings.ca_cert_credential_name, *(x + ROOTS_SUFFIX for x in settings.credentials))
    name = next(filter(None, names), None)
    return _ROOTS + name if name and settings.verifies_clients else None


def client_pair_name(settings: ClientTls) -> str | None:
    if isinstance(settings, GrantedClientTls):
        return key_pair_name(settings.key_pair) if settings.key_pair else None
    is_needed = settings.credential and settings.mode == "MUTUAL"
    return _PAIR + settings.credential if is_needed else None


def server_roots_name(settings: ClientTls) -> str | None:
    if isinstance(settings, GrantedClientTls):
        return roots_name(*settings.roots) if settings.roots else None
    is_needed = settings.credential and not settings.insecure_skip_verify
    return _ROOTS + settings.credential + ROOTS_SUFFIX if is_needed else None


def client_secret_names(settings: ClientTls) -> list[str]:
    return [*filter(None, (client_pair_name(settings), server_roots_name(settings)))]


def secret_names_of(settings: ServerTls) -> list[str]:
    return [*key_pair_names(settings), *filter(None, [client_roots_name(settings)])]
