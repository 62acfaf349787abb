"""Turns the decisions about Gateways and routes into the conditions that the API defines."""

from collections.abc import Callable, Iterator, MutableMapping, Sequence
from functools import cache, partial
from typing import cast

from meshpass_istiod.config.gateway_api.references import ParentReference
from meshpass_istiod.config.gateway_api.tls_route import TLSRoute
from meshpass_istiod.config.kinds import SERVICE_ENTRY
from meshpass_istiod.config.resources import Key
from meshpass_istiod.model.services import Service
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
from meshpass_istiod.translate.service_directory import ServiceDirectory
from meshpass_istiod.translate.sidecar_scope import services_visible_in

CredentialFault = Callable[[str], str | None]  # says why an SDS name is unusable, if it is
ReaderFault = Callable[[Key, str], str | None]  # says why a Gateway's proxies do not get one
KnownOutcomes = MutableMapping[AttachedRoute, RouteOutcome]

_NO_CONFLICT = Condition(CONFLICTED, False, "NoConflicts")


def outcomes_of(
    rules: Rules,
    directory: ServiceDirectory,
    credential_fault: CredentialFault,
    known: KnownOutcomes | None = None,
    reader_fault: ReaderFault | None = None,
) -> Outcomes:
    """`known` keeps routes' outcomes between calls, for as long as only gateways' routes change."""
    api = rules.gateway_api

    def fault_at(gateway: Key, name: str) -> str | None:
        return credential_fault(name) or (reader_fault(gateway, name) if reader_fault else None)

    classes = {
        key: ClassOutcome(key, (refusal or Condition.met(ACCEPTED),))
        for key, refusal in api.classes.items()
    }
    gateways = {}
    sets: dict[Key, ListenerSetOutcome] = {}
    for key, gateway in api.gateways.items():
        report = _GatewayReport(api, partial(_find_service, directory), partial(fault_at, key))
        added = {item.key: report.listener_set(item) for item in gateway.listener_sets}
        attached = sum(_is_met(item.conditions, ACCEPTED) for item in added.values())
        gateways[key] = report.gateway(gateway, attached)
        sets |= added
    routes = {item.key: item for item in _route_outcomes(rules, directory, known)}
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
        elif not (listener_sets or any(_is_met(x.conditions, PROGRAMMED) for x in listeners)):
            message = f"none of its listeners is programmed: {_lacking(listeners, PROGRAMMED)}"
            conditions.append(Condition.unmet(PROGRAMMED, "Invalid", message))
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


def _find_service(directory: ServiceDirectory, namespace: str, host: str) -> Service | None:
    return next((x for x in directory.with_hosts({host}) if x.namespace == namespace), None)


def _route_outcomes(
    rules: Rules, directory: ServiceDirectory, known: KnownOutcomes | None
) -> Iterator[RouteOutcome]:
    api, known = rules.gateway_api, {} if known is None else known
    report = _RouteReport(rules, directory)
    contested = {item.key for item in api.displaced}  # these depend on other routes too
    for key, route in api.routes.items():
        if key in contested:
            outcome = report.route(route)
        elif route in known:
            outcome = known[route]
        else:
            outcome = known[route] = report.route(route)
        if outcome.parents:
            yield outcome


class _RouteReport:
    def __init__(self, rules: Rules, directory: ServiceDirectory) -> None:
        self._rules, self._find_service = rules, partial(_find_service, directory)
        self._visible_in = cache(partial(services_visible_in, rules=rules, directory=directory))

    def route(self, route: AttachedRoute) -> RouteOutcome:
        at_gateways, parents = {item.position: item for item in route.parents}, []
        for position, reference in enumerate(route.resource.spec.parent_refs):
            parent = at_gateways.get(position)
            if (
                found := self._at_gateway(route, parent)
                if parent
                else self._in_mesh(route, position, reference)
            ):
                parents.append(ParentOutcome(reference, found))
        return RouteOutcome(route.resource.key, tuple(parents))

    def _at_gateway(self, route: AttachedRoute, parent: Parent) -> Conditions:
        assert route.converted
        of_rules = route.converted.conditions(self._visible_in(parent.namespace))
        displaced = [self._rules.gateway_api.displaced.get(item) for item in parent.attachments]
        refusal = parent.refusal or (displaced[0] if all(displaced) else None)
        first = next((x for x in of_rules if x.type == ACCEPTED), Condition.met(ACCEPTED))
        rest = (x for x in of_rules if x.type == RESOLVED_REFS or not (refusal or x is first))
        return refusal or first, *rest

    def _in_mesh(
        self, route: AttachedRoute, position: int, reference: ParentReference
    ) -> Conditions:
        """Returns no conditions for a parent that is another controller's."""
        resource = route.resource
        if (reference.group, reference.kind) == (SERVICE_ENTRY.group, SERVICE_ENTRY.name):
            message = "a ServiceEntry is not supported as a parent; use a VirtualService"
        elif not is_service(reference):
            return ()
        elif isinstance(resource.spec, TLSRoute):
            message = "a TLSRoute attaches only to a gateway"
        else:
            services = self._visible_in(resource.key.namespace)
            return self._rules.virtual_services.service_parents.conditions(
                cast(RouteResource, resource), reference, self._find_service, services
            )
        path = ("spec", "parentRefs", position)
        return (Condition.unmet(ACCEPTED, "UnsupportedValue", message, path),)
