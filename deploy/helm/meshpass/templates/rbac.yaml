{{- $account := include "meshpass.istiod" . }}
{{- $role := print "meshpass-istiod" (include "meshpass.suffix" .) }}
{{- $clusterRole := print "meshpass-istiod" (include "meshpass.clusterSuffix" .) -}}
apiVersion: v1
kind: ServiceAccount
{{ include "meshpass.metadata" (list . $account) }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $clusterRole }}
  labels:
    {{- include "meshpass.labels" . | nindent 4 }}
rules:
  # Discovery. Every kind of Istio's is watched, so that a policy of an unknown kind fails closed.
  - {apiGroups: [""], resources: [namespaces, nodes, pods, services], verbs: [list, watch]}
  - {apiGroups: [discovery.k8s.io], resources: [endpointslices], verbs: [list, watch]}
  - {apiGroups: [apiextensions.k8s.io], resources: [customresourcedefinitions], verbs: [list, watch]}
  - apiGroups: [networking.istio.io, security.istio.io, telemetry.istio.io, extensions.istio.io]
    resources: ["*"]
    verbs: [list, watch]

  # Machines that register themselves.
  - {apiGroups: [networking.istio.io], resources: [workloadgroups], verbs: [get]}
  - {apiGroups: [networking.istio.io], resources: [workloadentries], verbs: [get, create, update, delete]}
  - {apiGroups: [networking.istio.io], resources: [workloadentries/status], verbs: [update]}

  # Callers' tokens.
  - {apiGroups: [""], resources: [serviceaccounts], verbs: [get, list, watch]}
  - {nonResourceURLs: [/.well-known/openid-configuration, /openid/v1/jwks], verbs: [get]}
  - {apiGroups: [authentication.k8s.io], resources: [tokenreviews], verbs: [create]}

  # Whether a gateway's account may read a Secret.
  - {apiGroups: [authorization.k8s.io], resources: [subjectaccessreviews], verbs: [create]}

  # Roots and CRLs in every namespace. Kubernetes cannot limit `create` by name.
  - {apiGroups: [""], resources: [configmaps], verbs: [create]}
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [{{ include "meshpass.rootMap" . }}, {{ include "meshpass.crlMap" . }}]
    verbs: [get, list, watch, update]

  # The values of ProxyConfig variables, which the webhook must not tell its unauthenticated callers.
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [meshpass-proxy-variables{{ include "meshpass.suffix" . }}]
    verbs: [get, list, watch, update]

  # Which revision has a tag, and which labels no injector serves.
  - {apiGroups: [admissionregistration.k8s.io], resources: [mutatingwebhookconfigurations], verbs: [list, watch]}

  # Its own webhooks' caBundle and failurePolicy.
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations]
    resourceNames: [{{ include "meshpass.injector" . }}]
    verbs: [get, list, watch, update]
  - apiGroups: [admissionregistration.k8s.io]
    resources: [validatingwebhookconfigurations]
    resourceNames: [{{ include "meshpass.validator" . }}]
    verbs: [get, list, watch, update, patch]
  {{- if include "meshpass.hasGatewayApi" . }}

  # The Gateway API and Ingress. istiod changes only their status, and creates its own classes.
  - apiGroups: [gateway.networking.k8s.io]
    resources: [gatewayclasses, gateways, listenersets, httproutes, grpcroutes, tlsroutes, backendtlspolicies, referencegrants]
    verbs: [list, watch]
  - apiGroups: [gateway.networking.k8s.io]
    resources:
      - gatewayclasses/status
      - gateways/status
      - listenersets/status
      - httproutes/status
      - grpcroutes/status
      - tlsroutes/status
      - backendtlspolicies/status
    verbs: [patch]
  - {apiGroups: [gateway.networking.k8s.io], resources: [gatewayclasses], verbs: [create]}
  - {apiGroups: [networking.k8s.io], resources: [ingresses, ingressclasses], verbs: [list, watch]}
  - {apiGroups: [networking.k8s.io], resources: [ingresses/status], verbs: [patch]}

  # Each Gateway's own objects. RBAC cannot single them out, so gateway-admission.yaml does.
  - {apiGroups: [apps], resources: [deployments], verbs: [get, list, watch]}
  - {apiGroups: [""], resources: [services], verbs: [get]}
  {{- if include "meshpass.deploysGateways" . }}
  - {apiGroups: [apps], resources: [deployments], verbs: [create, patch, delete]}
  - {apiGroups: [""], resources: [services, serviceaccounts], verbs: [create, patch, delete]}
  {{- end }}
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
{{ include "meshpass.metadata" (list . $role) }}
rules:
  # The root, and orders to rotate it.
  - {apiGroups: [""], resources: [secrets], verbs: [create]}
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [istio-ca-secret, cacerts, meshpass-ca-order]
    verbs: [get, list, watch, update]

  # The keys that sign JWT-SVIDs.
  - {apiGroups: [""], resources: [secrets], resourceNames: [meshpass-jwt-keys], verbs: [get, list, watch, update]}

  # The uses of join tokens.
  - {apiGroups: [""], resources: [secrets], resourceNames: [meshpass-join-tokens], verbs: [get, update]}

  # Revocations, and the backup from which istiod restores them.
  - {apiGroups: [""], resources: [configmaps], resourceNames: [meshpass-revocations], verbs: [get, list, watch, update]}
  - {apiGroups: [""], resources: [secrets], resourceNames: [meshpass-revocations-backup], verbs: [get, list, watch, update]}

  # Settings, and the questions of `meshpass status`.
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames:
      - {{ include "meshpass.meshMap" . }}
      - {{ include "meshpass.injectorMap" . }}
      - meshpass-status-questions
    verbs: [list, watch]

  # Where gateways' client CAs have come from, so that a deleted one leads to no other.
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [meshpass-client-ca-sources]
    verbs: [get, list, watch, update]

  # When each namespace first claimed each host, so that an edit of an old resource takes none.
  - {apiGroups: [""], resources: [configmaps], resourceNames: [meshpass-host-claims], verbs: [get, list, watch, update]}

  # The last good bundles of federated trust domains.
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [{{ include "meshpass.federationMap" . }}]
    verbs: [get, list, watch, update]

  # What replicas tell each other.
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [meshpass-ca-status, meshpass-ca-ledger, meshpass-status-questions, meshpass-status-answers]
    verbs: [get, update]
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create]}
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames:
      - meshpass-{{ include "meshpass.rootMap" . }}
      {{- if include "meshpass.hasGatewayApi" . }}
      - meshpass-gateways{{ include "meshpass.suffix" . }}
      {{- end }}
    verbs: [get, update]

  # Signs of an Istio that shares the root.
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [istio-namespace-controller-election, istio-ca-root-cert]
    verbs: [get]

  # The dry run that shows whether the API server reaches the validating webhook.
  - {apiGroups: [networking.istio.io], resources: [sidecars], verbs: [create]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ $clusterRole }}
  labels:
    {{- include "meshpass.labels" . | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ $clusterRole }}}
subjects:
  - {kind: ServiceAccount, name: {{ $account }}, namespace: {{ toJson .Release.Namespace }}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
{{ include "meshpass.metadata" (list . $role) }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ $role }}}
subjects:
  - {kind: ServiceAccount, name: {{ $account }}, namespace: {{ toJson .Release.Namespace }}}
