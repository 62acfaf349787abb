"""The templates that a pod can ask for, under Istio's names."""

from typing import NamedTuple

ANNOTATION = "inject.istio.io/templates"
SIDECAR, PROXYLESS, GATEWAY, SPIRE = "sidecar", "grpc-agent", "gateway", "spire"

# Istio's grpc-simple reads discovery in plain text and with no credential, which the chart does not
# serve. The agent gives the application the same variable, and a bootstrap file that works.
_BASES = {SIDECAR: SIDECAR, GATEWAY: GATEWAY, PROXYLESS: PROXYLESS, "grpc-simple": PROXYLESS}
NAMES = (*_BASES, SPIRE)


class Templates(NamedTuple):
    """The template that builds the proxy, and whether `spire` adjusts it."""

    base: str = SIDECAR
    has_spire: bool = False


def parse_templates(text: str) -> Templates:
    names = {name.strip() for name in text.split(",")} - {""}
    if unknown := names.difference(NAMES):
        raise ValueError(f"there is no template {min(unknown)[:63]!r}, only {', '.join(NAMES)}")
    bases = {_BASES[name] for name in names - {SPIRE}}
    if len(bases) != 1:
        raise ValueError(f"expected exactly one of {', '.join(_BASES)}, as in {SIDECAR},{SPIRE}")
    if SPIRE in names and PROXYLESS in bases:
        raise ValueError(f"{SPIRE} gives certificates to Envoy, which a proxyless pod lacks")
    return Templates(bases.pop(), SPIRE in names)
