"""One value of one attribute, as a permission or a principal of Envoy's RBAC."""

import ipaddress
from collections.abc import Sequence
from typing import NamedTuple

from meshpass_istiod.config.authorization_policy.attributes import (
    OF_PEER,
    OF_TOKEN,
    Attribute,
    AttributeCondition,
    is_template,
)
from meshpass_istiod.ir.authz import Traffic
from meshpass_istiod.xds.generators.authz import patterns
from meshpass_istiod.xds.generators.fragments import Fields

JWT_FILTER, PAYLOAD = "envoy.filters.http.jwt_authn", "payload"
ANY: Fields = {"any": True}

_OF_REQUEST = OF_TOKEN | {Attribute.HEADER, Attribute.HOST, Attribute.METHOD, Attribute.PATH}
_UNKNOWN_TO_GRPC = OF_TOKEN | {Attribute.SERVER_NAME, Attribute.METADATA}
# Any other filter comes from an EnvoyFilter, which a proxy may lack, so no rule relies on it.
_OUR_FILTERS = (JWT_FILTER, "envoy.filters.http.ext_authz", "envoy.filters.network.ext_authz")
_CLAIMS = {Attribute.AUDIENCES: ("aud",), Attribute.PRESENTER: ("azp",)}


class Side(NamedTuple):
    """Permissions and principals combine alike, under different names."""

    noun: str

    def all_of(self, items: Sequence[Fields]) -> Fields:
        return self._joined("and", items or [ANY])

    def any_of(self, items: Sequence[Fields]) -> Fields:
        return self._joined("or", items)

    def negated(self, item: Fields) -> Fields:
        return {f"not_{self.noun}": item}

    def _joined(self, word: str, items: Sequence[Fields]) -> Fields:
        return items[0] if len(items) == 1 else {f"{word}_{self.noun}s": {f"{self.noun}s": items}}


PERMISSION, PRINCIPAL = Side("rule"), Side("id")


def side_of(attribute: Attribute) -> Side:
    """Returns whether a `when` condition on this attribute is a permission or a principal."""
    of_destination = (Attribute.DESTINATION_IP, Attribute.PORT, Attribute.SERVER_NAME)
    return PERMISSION if attribute in of_destination else PRINCIPAL


def can_evaluate(condition: AttributeCondition, traffic: Traffic) -> bool:
    attribute = condition.attribute
    if attribute is Attribute.METADATA and condition.names[0] not in _OUR_FILTERS:
        return False
    if traffic is Traffic.PROXYLESS and attribute is Attribute.HEADER:
        return grpc_sees(condition.names[0])
    unknown = {Traffic.TCP: _OF_REQUEST, Traffic.PROXYLESS: _UNKNOWN_TO_GRPC}
    return attribute not in unknown.get(traffic, ())


def grpc_sees(header_name: str) -> bool:
    is_reserved = header_name.startswith("grpc-") or header_name in (":scheme", "te")
    return not (is_reserved or header_name.endswith("-bin"))


def header(name: str, value: str) -> Fields:
    if value == "*":
        return {"header": {"name": name, "present_match": True}}
    return _header(name, patterns.text(value))


def _header(name: str, matcher: Fields) -> Fields:
    return {"header": {"name": name, "string_match": matcher}}


class Matchers(NamedTuple):
    """Writes RBAC matchers for the policies of one namespace. `patterns` explains `wide`."""

    traffic: Traffic
    namespace: str
    trust_domains: tuple[str, ...]
    is_federated: bool = False

    def of(self, condition: AttributeCondition, value: str, *, wide: bool) -> list[Fields]:
        """Returns the matchers for one value, which matches if any of them does."""
        attribute = condition.attribute
        if attribute in OF_TOKEN:
            return _of_token(condition, value, wide)
        if attribute in _OF_REQUEST:
            return [_of_request(condition, value, wide)]
        if attribute in OF_PEER:
            names = self._peer_names(attribute, value, wide)
            return [{"authenticated": {"principal_name": name}} for name in names]
        if attribute is Attribute.REMOTE_IP:
            return [self._remote_ip(value, wide)]
        return [_of_connection(condition, value)]

    def _peer_names(self, attribute: Attribute, value: str, wide: bool) -> list[Fields]:
        # Another trust domain chooses its own namespaces' names, so ours admit none of its callers.
        is_exact = self.is_federated and not wide
        own = self.trust_domains if is_exact else ()
        if attribute is Attribute.PRINCIPAL:
            return patterns.principals(value, self.trust_domains, wide=wide, is_exact=is_exact)
        if attribute is Attribute.NAMESPACE:
            return [patterns.namespace(value, wide=wide, only_in=own)]
        return [patterns.service_account(value, self.namespace, only_in=own)]

    def _remote_ip(self, value: str, wide: bool) -> Fields:
        address = {"remote_ip": _range(value)}
        if self.traffic is not Traffic.PROXYLESS:
            return address
        # gRPC goes by the peer's address, so it cannot tell where a forwarded call came from.
        forwarded = header("x-forwarded-for", "*")
        if wide:
            return PRINCIPAL.any_of([address, forwarded])
        return PRINCIPAL.all_of([address, PRINCIPAL.negated(forwarded)])


def _of_token(condition: AttributeCondition, value: str, wide: bool) -> list[Fields]:
    if condition.attribute is Attribute.REQUEST_PRINCIPAL:
        return [
            PRINCIPAL.all_of([_claim("iss", issuer), _claim("sub", subject)])
            for issuer, subject in patterns.issuers_and_subjects(value, wide=wide)
        ]
    path = (PAYLOAD, *_CLAIMS.get(condition.attribute, condition.names))
    alone = {"string_match": patterns.text(value)}
    return [_metadata(JWT_FILTER, path, item) for item in (alone, _listed(alone))]


def _of_request(condition: AttributeCondition, value: str, wide: bool) -> Fields:
    match condition.attribute:
        case Attribute.HOST if value != "*":
            spellings = (item | {"ignore_case": True} for item in patterns.hosts(value, wide=wide))
            return PERMISSION.any_of([_header(":authority", item) for item in spellings])
        case Attribute.HOST:
            return header(":authority", value)
        case Attribute.METHOD:
            return header(":method", value)
        case Attribute.PATH if is_template(value):
            return {"url_path": {"path": patterns.path_template(value, wide=wide)}}
        case Attribute.PATH:
            return {"url_path": {"path": patterns.text(value)}}
    return header(condition.names[0], value)


def _of_connection(condition: AttributeCondition, value: str) -> Fields:
    match condition.attribute:
        case Attribute.SOURCE_IP:
            return {"direct_remote_ip": _range(value)}
        case Attribute.DESTINATION_IP:
            return {"destination_ip": _range(value)}
        case Attribute.PORT:
            return {"destination_port": int(value)}
        case Attribute.SERVER_NAME:
            return {"requested_server_name": patterns.text(value)}
    is_list = value[0] + value[-1] == "[]"
    alone = {"string_match": patterns.text(value.strip("[]") if is_list else value)}
    return _metadata(condition.names[0], condition.names[1:], _listed(alone) if is_list else alone)


def _range(value: str) -> Fields:
    network = ipaddress.ip_network(value, strict=False)
    return {
        "address_prefix": str(network.network_address),
        "prefix_len": {"value": network.prefixlen},
    }


def _claim(name: str, matcher: Fields) -> Fields:
    return _metadata(JWT_FILTER, (PAYLOAD, name), {"string_match": matcher})


def _listed(value: Fields) -> Fields:
    return {"list_match": {"one_of": value}}


def _metadata(owner: str, path: Sequence[str], value: Fields) -> Fields:
    matcher = {"filter": owner, "path": [{"key": key} for key in path], "value": value}
    return {"sourced_metadata": {"metadata_matcher": matcher}}
