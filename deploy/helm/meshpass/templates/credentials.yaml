{{- /* istiod reads gateways' certificates in these namespaces, and Secrets in no other. */}}
{{- $namespaces := .Values.credentialNamespaces | default list }}
{{- range .Values.gateways }}
{{- $namespaces = append $namespaces (.namespace | default $.Release.Namespace) }}
{{- end }}
{{- $name := print "meshpass-credentials" (include "meshpass.clusterSuffix" .) }}

{{- range uniq $namespaces }}
{{- $kind := eq . "*" | ternary "ClusterRole" "Role" }}
{{- $metadata := dict "name" $name "labels" (include "meshpass.labels" $ | fromYaml) }}
{{- if ne . "*" }}
{{- $_ := set $metadata "namespace" . }}
{{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}
metadata: {{ toJson $metadata }}
rules:
  - {apiGroups: [""], resources: [secrets], verbs: [list, watch]}
  {{- if include "meshpass.hasGatewayApi" $ }}
  # The CA certificates that Gateways and BackendTLSPolicies name.
  - {apiGroups: [""], resources: [configmaps], verbs: [list, watch]}
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
metadata: {{ toJson $metadata }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: {{ $kind }}, name: {{ $name }}}
subjects:
  - {kind: ServiceAccount, name: {{ include "meshpass.istiod" $ }}, namespace: {{ toJson $.Release.Namespace }}}
{{- end }}
