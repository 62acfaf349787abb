"""Settings of the whole mesh."""

import json
import re
from collections.abc import Collection, Iterator, Mapping
from typing import Any, Literal

import msgspec

from meshpass._internal import pem
from meshpass._internal.addresses import Address
from meshpass._internal.credential import Certificates
from meshpass._internal.errors import MeshpassError
from meshpass._internal.mesh_file import closest, refuse_misplaced, refuse_wrapper
from meshpass._internal.settings import camel_case
from meshpass._internal.spiffe_id import parse_segment, parse_trust_domain
from meshpass._internal.yaml_text import parse_mapping
from meshpass_istiod.config.common.tls_parameters import TlsParameters
from meshpass_istiod.config.conversion import InvalidError, convert, refuse_bare_keys, without_nulls
from meshpass_istiod.config.destination_rule.balancing import LocalityLbSetting
from meshpass_istiod.config.destination_rule.connections import TcpKeepalive
from meshpass_istiod.config.diagnostics import NO_EFFECT, Code, Diagnostic, FieldPath, Origin
from meshpass_istiod.config.fields import Model, check_duration, checked, fields_of, require
from meshpass_istiod.config.gateway.spec import Topology
from meshpass_istiod.config.mesh import providers
from meshpass_istiod.config.mesh.ca_certificates import MOST_DOMAINS, CertificateData
from meshpass_istiod.config.mesh.label_selectors import LabelSelector
from meshpass_istiod.config.mesh.log_formats import LogFormat
from meshpass_istiod.config.mesh.name_grants import DnsNameGrant
from meshpass_istiod.config.mesh.oidc_issuers import OidcIssuer
from meshpass_istiod.config.mesh.proxy_headers import ProxyHeaders
from meshpass_istiod.config.sidecar import OutboundTrafficPolicy
from meshpass_istiod.config.telemetry.spec import TracingDefaults
from meshpass_istiod.config.virtual_service.actions import Retries

Normalization = Literal["DEFAULT", "NONE", "BASE", "MERGE_SLASHES", "DECODE_AND_MERGE_SLASHES"]

# A fault in one of these loses no restriction, so it stops no other setting.
_TUNING = ("tcpKeepalive", "dnsRefreshRate", "h2UpgradePolicy", "defaultHttpRetryPolicy")
_ENUM_VALUE = re.compile(r"[A-Z][A-Z0-9_]+")
# One of these as a key, in text that is YAML or in the repr of a value.
_RESTRICTING_KEY = re.compile(
    r"\b(outboundTrafficPolicy|meshMTLS|tlsDefaults|pathNormalization|discoverySelectors)['\"]?:"
)


class ProxyDefaults(msgspec.Struct, frozen=True, rename="camel"):
    discovery_address: str = "istiod.istio-system.svc:15012"
    gateway_topology: Topology = Topology()
    proxy_headers: ProxyHeaders = ProxyHeaders()
    tracing: TracingDefaults = TracingDefaults()
    as_json: str = "{}"  # all that was given, which the injector hands to agents

    def __post_init__(self) -> None:
        checked(Address.parse_remote, "discoveryAddress", self.discovery_address)


class PathNormalization(Model, frozen=True):
    normalization: Normalization = "DEFAULT"


class DefaultRetries(Retries, frozen=True):
    def __post_init__(self) -> None:
        """`attempts: 0` turns retries off, whatever else is left beside it."""
        if self.attempts:
            super().__post_init__()


class MeshConfig(Model, frozen=True):
    """The fields of Istio's MeshConfig that istiod acts on, checked and with their defaults."""

    trust_domain: str = "cluster.local"
    root_namespace: str = "istio-system"
    mesh_wide_namespaces: tuple[str, ...] = ()  # their rules may cover other namespaces' hosts
    dns_name_grants: tuple[DnsNameGrant, ...] = ()
    oidc_issuers: tuple[OidcIssuer, ...] = ()
    ca_certificates: tuple[CertificateData, ...] = ()
    trust_domain_aliases: tuple[str, ...] = ()
    enable_auto_mtls: bool = True
    mesh_mtls: TlsParameters = msgspec.field(default=TlsParameters(), name="meshMTLS")
    tls_defaults: TlsParameters = TlsParameters()
    enable_prometheus_merge: bool = True
    connect_timeout: str = "10s"
    tcp_keepalive: TcpKeepalive | None = None
    dns_refresh_rate: str | None = None
    h2_upgrade_policy: Literal["DO_NOT_UPGRADE", "UPGRADE"] = "DO_NOT_UPGRADE"
    default_http_retry_policy: DefaultRetries | None = None
    locality_lb_setting: LocalityLbSetting = LocalityLbSetting()
    outbound_traffic_policy: OutboundTrafficPolicy = OutboundTrafficPolicy()
    default_service_export_to: tuple[str, ...] = ("*",)
    default_virtual_service_export_to: tuple[str, ...] = ("*",)
    default_destination_rule_export_to: tuple[str, ...] = ("*",)
    discovery_selectors: tuple[LabelSelector, ...] = ()
    default_config: ProxyDefaults = ProxyDefaults()
    path_normalization: PathNormalization = PathNormalization()
    extension_providers: tuple[providers.ExtensionProvider, ...] = ()
    default_providers: providers.DefaultProviders = providers.DefaultProviders()
    access_log_file: str = ""
    access_log_format: str = ""
    access_log_encoding: Literal["TEXT", "JSON"] = "TEXT"
    disable_envoy_listener_log: bool = False
    enable_tracing: bool = True
    ingress_class: str = "istio"
    ingress_controller_mode: Literal["UNSPECIFIED", "OFF", "DEFAULT", "STRICT"] = "STRICT"
    ingress_selector: str = ""
    ingress_service: str = ""
    ingress_namespace: str = ""

    def __post_init__(self) -> None:
        domain = checked(parse_trust_domain, "trustDomain", self.trust_domain)
        msgspec.structs.force_setattr(self, "trust_domain", domain)
        checked(parse_segment, "rootNamespace", self.root_namespace)
        for namespace in self.mesh_wide_namespaces:
            checked(parse_segment, "meshWideNamespaces", namespace)
        issuers = [entry.issuer for entry in self.oidc_issuers]
        require(len(set(issuers)) == len(issuers), "oidcIssuers", "names an issuer twice")
        check_duration("connectTimeout", self.connect_timeout)
        check_duration("dnsRefreshRate", self.dns_refresh_rate, "2ms")
        for alias in self.trust_domain_aliases:
            checked(parse_trust_domain, "trustDomainAliases", alias)
        too_many = f"names more than {MOST_DOMAINS} other trust domains"
        require(len(self.federated_domains) <= MOST_DOMAINS, "caCertificates", too_many)

    @property
    def trust_domains(self) -> tuple[str, ...]:
        return tuple(
            dict.fromkeys([self.trust_domain, *map(parse_trust_domain, self.trust_domain_aliases)])
        )

    @property
    def federated_domains(self) -> tuple[str, ...]:
        named = {domain for entry in self.ca_certificates for domain in entry.trust_domains}
        return tuple(sorted(named.difference(self.trust_domains)))

    @property
    def log_format(self) -> LogFormat:
        return LogFormat.of(self.access_log_format, is_json=self.access_log_encoding == "JSON")

    @property
    def extra_roots(self) -> Certificates:
        """The roots that name no trust domain, and so vouch for the mesh's own."""
        unnamed = (entry for entry in self.ca_certificates if not entry.trust_domains)
        return tuple(root for entry in unnamed for root in entry.fixed_roots())

    @property
    def fixed_roots(self) -> Certificates:
        """The roots of `caCertificates` that only the operator can renew."""
        return tuple(root for entry in self.ca_certificates for root in entry.fixed_roots())


class MeshSettingError(MeshpassError):
    """A field makes the mesh's settings unusable."""

    def __init__(self, path: FieldPath, cause: str, remedy: str = "") -> None:
        super().__init__(cause, remedy)
        self.path = path


def parse_mesh_config(text: str, source: object) -> tuple[MeshConfig, list[Diagnostic]]:
    """Returns the settings, and a diagnostic for each field that is left out of them."""
    if not text:
        raise MeshpassError(f"{source} is empty", "Finish saving it, or write {} for the defaults.")
    given = without_nulls(as_written := parse_mapping(text, source))
    fields = {camel_case(name): value for name, value in given.items() if value != ""}
    if isinstance(defaults := fields.get("defaultConfig"), dict):
        fields["defaultConfig"] = {camel_case(name): value for name, value in defaults.items()}
    known = MeshConfig.__struct_encode_fields__
    _refuse_strays(fields, known, source)
    problems = _sift_providers(fields) + _sift_tuning(fields)
    if isinstance(defaults := fields.get("defaultConfig"), dict):
        problems += _sift_tracing(defaults)
        fields["defaultConfig"] = defaults | {"asJson": json.dumps(defaults, default=str)}
    try:
        mesh = convert({name: fields[name] for name in known if name in fields}, MeshConfig)
        restricting = (x for x in as_written if _RESTRICTING_KEY.fullmatch(f"{x}:"))
        refuse_bare_keys({name: as_written[name] for name in restricting}, mesh)
    except InvalidError as error:
        raise MeshSettingError(error.finding.path, f"{source}: {error.finding}") from None
    unused = [(name,) for name in sorted(fields.keys() - known) if _is_unmet(name, fields[name])]
    for path in (*unused, *(tuple(map(str, path)) for path in mesh.ignored_fields())):
        problems.append(Code.UNSUPPORTED_FIELD.at(None, path, f"is {NO_EFFECT}", is_predicate=True))
    problems += _format_faults(mesh)
    for index, entry in enumerate(mesh.ca_certificates):
        if entry.spiffe_bundle_url and not entry.has_endpoint:
            place, text = ("caCertificates", index, "spiffeBundleUrl"), "needs trustDomains"
            problems.append(
                Code.UNSUPPORTED_FIELD.at(
                    None, place, f"{text}, and has no effect", is_predicate=True
                )
            )
        if skipped := pem.skipped_certificates(entry.pem.encode()):
            place = ("caCertificates", index, "pem")
            problems.append(Code.SKIPPED_OBJECT.at(None, place, f"skipped {skipped}"))
    return mesh, [problem._replace(origin=Origin(str(source))) for problem in problems]


def _is_unmet(name: str, value: object) -> bool:
    entry = fields_of("MeshConfig").get(name)
    return entry is None or entry.is_unmet_by(value)


def text_in_config_map(data: Mapping[str, str], source: object) -> str:
    """A missing key must not mean the defaults: the settings may be under another."""
    if "mesh" not in data:
        raise MeshpassError(f"{source} has no key named mesh", "Put the mesh's settings under it.")
    return data["mesh"]


def _sift_providers(fields: dict[str, Any]) -> list[Diagnostic]:
    """Keep the valid ones. One that is dropped stops no other setting."""
    if not isinstance(entries := fields.get("extensionProviders"), list):
        return []
    fields["extensionProviders"], problems = [], []
    for index, entry in enumerate(entries):
        place = ("extensionProviders", index)
        if isinstance(entry, dict) and entry.keys().isdisjoint(providers.KINDS):
            text = f"is none of {', '.join(providers.KINDS)}, and has no effect"
            problems.append(Code.UNSUPPORTED_FIELD.at(None, place, text, is_predicate=True))
            continue
        try:
            convert(entry, providers.ExtensionProvider, *place)
            fields["extensionProviders"].append(entry)
        except InvalidError as error:
            code, effect = Code.INVALID_SETTING, "it has no effect"
            if not isinstance(entry, dict) or entry.keys() & providers.AUTHORIZERS:
                code, effect = Code.INVALID_AUTHORIZER, "policies that name this provider deny"
            problems.append(error.finding.recoded(code, effect))
    return problems


def _sift_tuning(fields: dict[str, Any]) -> list[Diagnostic]:
    problems = []
    for name in (name for name in _TUNING if name in fields):
        try:
            convert({name: fields[name]}, MeshConfig)
        except InvalidError as error:
            del fields[name]
            problems.append(error.finding.recoded(Code.INVALID_SETTING, f"{name} has no effect"))
    return problems


def _sift_tracing(defaults: dict[str, Any]) -> list[Diagnostic]:
    try:
        convert(defaults.get("tracing", {}), TracingDefaults, "defaultConfig", "tracing")
    except InvalidError as error:
        del defaults["tracing"]
        return [error.finding.recoded(Code.INVALID_SETTING, "defaultConfig.tracing has no effect")]
    return []


def _format_faults(mesh: MeshConfig) -> Iterator[Diagnostic]:
    effect = "the default format is used"
    if fault := mesh.log_format.fault:
        yield Code.INVALID_SETTING.at(None, ("accessLogFormat",), fault, effect=effect)
    for provider in mesh.extension_providers:
        for fault in filter(None, (item.fault for item in provider.log_formats)):
            message = f"the logFormat of the provider {provider.name}: {fault}"
            yield Code.INVALID_SETTING.at(None, (), message, effect=effect)


def _refuse_strays(fields: Mapping[str, Any], known: Collection[str], source: object) -> None:
    """Ignoring one could leave the mesh with the wrong identities, or without a restriction."""
    refuse_wrapper(fields, source)
    _refuse_unsupported(fields, source)
    listed = fields_of("MeshConfig")
    for name, value in fields.items():
        # Istio's nested fields are not all known, so an indented restriction could pass as one.
        if nested := _RESTRICTING_KEY.search(str(value)):
            raise MeshSettingError(
                (name,), f"{source}: {nested[1]} is under {name}", "Move it to the top level."
            )
        if name in known or name in listed:
            continue
        if meant := closest(name, (*known, *listed)):
            raise MeshSettingError(
                (name,), f"{source}: {name} is misspelled", f"Write {meant} so, at the top level."
            )
        if isinstance(value, dict | list) or _ENUM_VALUE.fullmatch(str(value)):
            raise MeshSettingError(
                (name,),
                f"{source}: {name} is no mesh setting, and may be meant to restrict",
                "Correct its name or its indentation, or delete it.",
            )
    if isinstance(defaults := fields.get("defaultConfig"), dict):
        for name in defaults:
            # These are ProxyConfig's own, and only look like the mesh's.
            if name not in ("caCertificatesPem", "tracing") and (meant := closest(name, known)):
                raise MeshSettingError(
                    ("defaultConfig", name),
                    f"{source}: {name} is under defaultConfig",
                    f"Write {meant} so, at the top level.",
                )
        others = defaults.keys() - {"proxyHeaders", "gatewayTopology"}
        refuse_misplaced(sorted(others), f"{source}: defaultConfig")


def _refuse_unsupported(fields: Mapping[str, Any], source: object) -> None:
    for name, entry in fields_of("MeshConfig").items():
        if entry.is_refused and entry.is_unmet_by(fields.get(name)):
            cause = entry.explained(f"{source}: {name} is not supported")
            raise MeshSettingError((name,), cause, "Delete it if the mesh is safe without it.")
