"""Turns the decisions about Gateways and routes into the conditions that the API defines."""

from collections.abc import Callable, Iterator, MutableMapping, Sequence
from typing import cast

from meshpass_istiod.config.gateway_api.tls_route import TLSRoute
from meshpass_istiod.config.resources import Key
from meshpass_istiod.translate.gateway_api.attachment import AttachedRoute, Parent
from meshpass_istiod.translate.gateway_api.backends import FindService
from meshpass_istiod.translate.gateway_api.certificates import Certificate
from meshpass_istiod.translate.gateway_api.decisions import GatewayApi
from meshpass_istiod.translate.gateway_api.listeners import ServedListener
from meshpass_istiod.translate.gateway_api.outcomes import (
    ACCEPTED,
    CONFLICTED,
    INSECURE_FRONTEND,
    LISTENERS_NOT_RESOLVED,
    LISTENERS_NOT_VALID,
    PROGRAMMED,
    RESOLVED_REFS,
    ClassOutcome,
    Condition,
    Conditions,
    GatewayOutcome,
    ListenerOutcome,
    ListenerSetOutcome,
    Outcomes,
    ParentOutcome,
    RouteOutcome,
)
from meshpass_istiod.translate.gateway_api.route_rules import RouteResource
from meshpass_istiod.translate.gateway_api.served_gateways import ServedGateway, ServedListenerSet
from meshpass_istiod.translate.gateway_api.service_parents import is_service
from meshpass_istiod.translate.rules import Rules

CredentialFault = Callable[[str], str | None]  # says why an SDS name is unusable, if it is
KnownOutcomes = MutableMapping[AttachedRoute, RouteOutcome]

_NO_CONFLICT = Condition(CONFLICTED, False, "NoConflicts")


def outcomes_of(
    rules: Rules,
    find_service: FindService,
    credential_fault: CredentialFault,
    known: KnownOutcomes | None = None,
) -> Outcomes:
    """`known` keeps routes' outcomes between calls, for as long as only gateways' routes change."""
    api = rules.gateway_api
    report = _GatewayReport(api, find_service, credential_fault)
    classes = {
        key: ClassOutcome(key, (refusal or Condition.met(ACCEPTED),))
        for key, refusal in api.classes.items()
    }
    gateways = {}
    sets: dict[Key, ListenerSetOutcome] = {}
    for key, gateway in api.gateways.items():
        added = {item.key: report.listener_set(item) for item in gateway.listener_sets}
        attached = sum(_is_met(item.conditions, ACCEPTED) for item in added.values())
        gateways[key] = report.gateway(gateway, attached)
        sets |= added
    routes = {item.key: item for item in _route_outcomes(rules, find_service, known)}
    return Outcomes(classes, gateways, sets, routes)


class _GatewayReport:
    def __init__(
        self, api: GatewayApi, find_service: FindService, credential_fault: CredentialFault
    ) -> None:
        self._api, self._find_service, self._credential_fault = api, find_service, credential_fault

    def gateway(self, gateway: ServedGateway, listener_sets: int) -> GatewayOutcome:
        listeners = tuple(self._listener(item, gateway.refusal) for item in gateway.listeners)
        accepted = gateway.refusal or _summary(listeners, ACCEPTED)
        resolved = Condition.met(RESOLVED_REFS)
        if names := _lacking(listeners, RESOLVED_REFS):
            message = f"these listeners have unresolved references: {names}"
            resolved = Condition.unmet(RESOLVED_REFS, LISTENERS_NOT_RESOLVED, message)
        own = gateway.backend_certificate
        conditions = [accepted, (self._fault_of(own) if own else None) or resolved]
        if not (accepted.status or listener_sets):
            conditions.append(accepted._replace(type=PROGRAMMED, reason="Invalid"))
        elif unusable := next(self._address_faults(gateway), None):
            conditions.append(unusable)
        if any(item.client_cas and item.client_cas.admits_anyone for item in gateway.all_listeners):
            message = "AllowInsecureFallback admits clients that have no valid certificate"
            path = ("spec", "tls", "frontend")
            conditions.append(
                Condition(INSECURE_FRONTEND, True, "ConfigurationChanged", message, path)
            )
        return GatewayOutcome(gateway.key, tuple(conditions), listeners, listener_sets)

    def listener_set(self, served: ServedListenerSet) -> ListenerSetOutcome:
        listeners = tuple(self._listener(item, None) for item in served.listeners)
        accepted = served.refusal or _summary(listeners, PROGRAMMED)
        programmed = (
            Condition.met(PROGRAMMED) if accepted.status else accepted._replace(type=PROGRAMMED)
        )
        return ListenerSetOutcome(served.key, (accepted, programmed), listeners)

    def _listener(self, listener: ServedListener, outer: Condition | None) -> ListenerOutcome:
        """`outer` is the refusal of the whole Gateway, if it has one."""
        refusal, conflict = listener.refusal, listener.conflict
        pairs = [*filter(None, map(self._fault_of, listener.certificates))]
        given = listener.client_cas.certificates if listener.client_cas else ()
        cas = [*filter(None, map(self._fault_of, given))]
        if conflict:
            refusal = conflict._replace(type=ACCEPTED, status=False)
        elif cas and len(cas) == len(given) and not refusal:
            refusal = cas[0]._replace(type=ACCEPTED, reason="NoValidCACertificate")
        unresolved = next(filter(None, (*pairs, *cas, listener.kinds_fault)), None)
        programmed = Condition.met(PROGRAMMED)
        if obstacle := next(filter(None, (refusal, *pairs, outer)), None):
            reason = conflict.reason if conflict else "Invalid"
            programmed = obstacle._replace(type=PROGRAMMED, reason=reason)
        conditions = (
            refusal or Condition.met(ACCEPTED),
            unresolved or Condition.met(RESOLVED_REFS),
            programmed,
            conflict or _NO_CONFLICT,
        )
        attached = len(self._api.attached.get(listener, ()))
        return ListenerOutcome(listener.spec.name, listener.kinds, attached, conditions)

    def _fault_of(self, certificate: Certificate) -> Condition | None:
        if certificate.fault or not (message := self._credential_fault(certificate.sds_name)):
            return certificate.fault
        return Condition.unmet(RESOLVED_REFS, certificate.reason, message, certificate.path)

    def _address_faults(self, gateway: ServedGateway) -> Iterator[Condition]:
        namespace, addresses = gateway.key.namespace, gateway.resource.spec.addresses
        messages = [
            f"{host} is not the host of a Service in {namespace}"
            for host in gateway.bound_hosts
            if not self._find_service(namespace, host)
        ]
        if gateway.bound_hosts and any(x.type == "IPAddress" and x.value for x in addresses):
            messages.append("a Gateway that is bound to a Service cannot be given an IP address")
        for message in messages:
            yield Condition.unmet(PROGRAMMED, "AddressNotUsable", message, ("spec", "addresses"))


def _summary(listeners: Sequence[ListenerOutcome], needed: str) -> Condition:
    """A Gateway or a ListenerSet is accepted while any one of its listeners meets a condition."""
    if not (names := _lacking(listeners, needed)):
        return Condition.met(ACCEPTED)
    has_valid = any(_is_met(item.conditions, needed) for item in listeners)
    message = f"these listeners are not valid: {names}"
    return Condition(ACCEPTED, has_valid, LISTENERS_NOT_VALID, message)


def _lacking(listeners: Sequence[ListenerOutcome], needed: str) -> str:
    return ", ".join(item.name for item in listeners if not _is_met(item.conditions, needed))


def _is_met(conditions: Conditions, needed: str) -> bool:
    return any(item.type == needed and item.status for item in conditions)


def _route_outcomes(
    rules: Rules, find_service: FindService, known: KnownOutcomes | None
) -> Iterator[RouteOutcome]:
    api, known = rules.gateway_api, {} if known is None else known
    contested = {item.key for item in api.displaced}  # these depend on other routes too
    for key, route in api.routes.items():
        if key in contested:
            outcome = _route_outcome(rules, route, find_service)
        elif route in known:
            outcome = known[route]
        else:
            outcome = known[route] = _route_outcome(rules, route, find_service)
        if outcome.parents:
            yield outcome


def _route_outcome(rules: Rules, route: AttachedRoute, find_service: FindService) -> RouteOutcome:
    resource, parents = route.resource, []
    of_rules = route.converted.conditions(find_service) if route.converted else ()
    at_gateways = {item.position: item for item in route.parents}
    for position, reference in enumerate(resource.spec.parent_refs):
        if parent := at_gateways.get(position):
            refusal = parent.refusal or _displacement(rules.gateway_api, parent)
            first = next((x for x in of_rules if x.type == ACCEPTED), Condition.met(ACCEPTED))
            rest = (x for x in of_rules if x.type == RESOLVED_REFS or not (refusal or x is first))
            parents.append(ParentOutcome(reference, (refusal or first, *rest)))
        elif is_service(reference) and not isinstance(resource.spec, TLSRoute):
            found = rules.virtual_services.service_parents.conditions(
                cast(RouteResource, resource), reference, find_service
            )
            parents.append(ParentOutcome(reference, found))
        elif is_service(reference):
            message, path = (
                "a TLSRoute attaches only to a gateway",
                ("spec", "parentRefs", position),
            )
            refusal = Condition.unmet(ACCEPTED, "UnsupportedValue", message, path)
            parents.append(ParentOutcome(reference, (refusal,)))
    return RouteOutcome(resource.key, tuple(parents))


def _displacement(api: GatewayApi, parent: Parent) -> Condition | None:
    rivals = [api.displaced.get(item) for item in parent.attachments]
    if not all(rivals):
        return None
    message = f"{rivals[0]} is older, and has one of its hostnames on the same listener"
    return Condition.unmet(ACCEPTED, "HostnameConflict", message, ("spec", "hostnames"))
