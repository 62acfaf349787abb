"""RequestAuthentication as Envoy's JWT filter."""

import base64
import hashlib
import json
from collections.abc import Sequence
from typing import Any

from envoy.extensions.filters.http.jwt_authn.v3.config_pb2 import JwtAuthentication

from meshpass_istiod.ir.authz import JwtIssuer
from meshpass_istiod.xds.generators.authz.matchers import PAYLOAD
from meshpass_istiod.xds.generators.fragments import Fields

_ALWAYS_SPLIT = ("permission", "scope")
_MISSING: Fields = {"allow_missing": {}}
# Envoy takes no empty set. This public key is a hash, so nobody has its private half.
_NOBODYS = base64.urlsafe_b64encode(hashlib.sha256(b"no key").digest()).decode().rstrip("=")
_NO_KEYS = json.dumps({"keys": [{"kty": "OKP", "crv": "Ed25519", "x": _NOBODYS}]})


def jwt_filter(issuers: Sequence[JwtIssuer]) -> Any:
    """A request passes with one good token, or with no bad one."""
    ordered = sorted(issuers, key=lambda item: item.rule.issuer)
    providers = {f"origins-{index}": _provider(item) for index, item in enumerate(ordered)}
    each = [{"provider_name": name} for name in providers]
    good_or_missing = [_any_of([item, _MISSING]) for item in each]
    requirement = good_or_missing[0]
    if len(each) > 1:
        requirement = _any_of([*each, {"requires_all": {"requirements": good_or_missing}}])
    return JwtAuthentication(
        providers=providers,
        rules=[{"match": {"prefix": ""}, "requires": requirement}],
        bypass_cors_preflight=True,
    )


def _any_of(requirements: Sequence[Fields]) -> Fields:
    return {"requires_any": {"requirements": requirements}}


def _provider(issuer: JwtIssuer) -> Fields:
    rule = issuer.rule
    return {
        "issuer": rule.issuer,
        "audiences": rule.audiences,
        "local_jwks": {"inline_string": issuer.jwks or _NO_KEYS},
        "from_headers": [{"name": x.name, "value_prefix": x.prefix} for x in rule.from_headers],
        "from_params": rule.from_params,
        "from_cookies": rule.from_cookies,
        "forward": rule.forward_original_token,
        "forward_payload_header": rule.output_payload_to_header,
        "claim_to_headers": [
            {"header_name": x.header, "claim_name": x.claim} for x in rule.output_claim_to_headers
        ],
        "clear_route_cache": True,  # a route may match on the claims, or on those headers
        "payload_in_metadata": PAYLOAD,
        "normalize_payload_in_metadata": {
            "space_delimited_claims": sorted({*_ALWAYS_SPLIT, *rule.space_delimited_claims})
        },
    }
