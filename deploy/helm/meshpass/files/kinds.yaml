# Istio's kinds, by API group. The first version is the stored one, and is the same as in Istio's
# CRDs, so that those can replace these. A column is [name, path].
networking.istio.io:
  DestinationRule:
    plural: destinationrules
    shortNames: [dr]
    versions: [v1, v1beta1, v1alpha3]
    columns: [[Host, .spec.host], [TLS, .spec.trafficPolicy.tls.mode]]
  EnvoyFilter:
    plural: envoyfilters
    versions: [v1alpha3]
  Gateway:
    plural: gateways
    shortNames: [gw]
    versions: [v1, v1beta1, v1alpha3]
    columns: [[Selector, .spec.selector]]
  ProxyConfig:
    plural: proxyconfigs
    versions: [v1beta1]
  ServiceEntry:
    plural: serviceentries
    shortNames: [se]
    versions: [v1, v1beta1, v1alpha3]
    columns: [[Hosts, .spec.hosts], [Location, .spec.location], [Resolution, .spec.resolution]]
  Sidecar:
    plural: sidecars
    versions: [v1, v1beta1, v1alpha3]
    columns: [[Selector, .spec.workloadSelector.labels], [Outbound, .spec.outboundTrafficPolicy.mode]]
  VirtualService:
    plural: virtualservices
    shortNames: [vs]
    versions: [v1, v1beta1, v1alpha3]
    columns: [[Hosts, .spec.hosts], [Gateways, .spec.gateways]]
  WorkloadEntry:
    plural: workloadentries
    shortNames: [we]
    versions: [v1, v1beta1, v1alpha3]
    columns:
      - [Address, .spec.address]
      - [Account, .spec.serviceAccount]
      - [Healthy, '.status.conditions[?(@.type=="Healthy")].status']
  WorkloadGroup:
    plural: workloadgroups
    shortNames: [wg]
    versions: [v1, v1beta1, v1alpha3]
    columns: [[Account, .spec.template.serviceAccount]]
security.istio.io:
  AuthorizationPolicy:
    plural: authorizationpolicies
    shortNames: [ap]
    versions: [v1, v1beta1]
    columns: [[Action, .spec.action], [Selector, .spec.selector.matchLabels]]
  PeerAuthentication:
    plural: peerauthentications
    shortNames: [pa]
    versions: [v1, v1beta1]
    columns: [[Mode, .spec.mtls.mode], [Selector, .spec.selector.matchLabels]]
  RequestAuthentication:
    plural: requestauthentications
    shortNames: [ra]
    versions: [v1, v1beta1]
    columns: [[Selector, .spec.selector.matchLabels]]
telemetry.istio.io:
  Telemetry:
    plural: telemetries
    shortNames: [telemetry]
    versions: [v1alpha1, v1]
extensions.istio.io:
  WasmPlugin:
    plural: wasmplugins
    versions: [v1alpha1]
