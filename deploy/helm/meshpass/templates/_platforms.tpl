{{/* What differs on managed platforms, each of which is recognized by its API server. */}}

{{/* OpenShift assigns user and volume ids from the namespace's range, and refuses any others. */}}
{{- define "meshpass.isOpenShift" }}{{ if .Capabilities.APIVersions.Has "security.openshift.io/v1" }}true{{ end }}{{ end }}

{{/*
The firewall of a private GKE cluster lets the API server reach pods only on 443 and 10250. An
upgrade keeps the port in use, as a firewall rule or a NetworkPolicy may name it.
*/}}
{{- define "meshpass.webhookPort" }}
{{- $port := 15017 }}
{{- if contains "-gke." .Capabilities.KubeVersion.Version }}
{{- $port = 10250 }}
{{- $running := lookup "apps/v1" "Deployment" .Release.Namespace (include "meshpass.istiod" .) }}
{{- range dig "spec" "template" "spec" "containers" list $running }}
{{- range .ports }}
{{- if eq (toString .name) "https-webhooks" }}{{ $port = .containerPort }}{{ end }}
{{- end }}
{{- end }}
{{- end }}
{{- .Values.webhookPort | default $port | int }}
{{- end }}

{{/*
AKS adds to the namespaceSelector of each webhook, and then owns that field. This gives the selectors
that it has edited, by webhook and in JSON. A server-side apply that repeats them has no conflict.
*/}}
{{- define "meshpass.editedSelectors" }}
{{- $edited := dict }}
{{- range (lookup "admissionregistration.k8s.io/v1" "MutatingWebhookConfiguration" "" (include "meshpass.injector" .)).webhooks }}
{{- if regexMatch `"key":"(control-plane|kubernetes\.azure\.com/managedby)"` (toJson .namespaceSelector) }}
{{- $_ := set $edited .name .namespaceSelector }}
{{- end }}
{{- end }}
{{- toJson $edited }}
{{- end }}
