{{- $name := include "meshpass.validator" . }}

{{- /* Beside another control plane, resources with no label are that one's to judge. */}}
{{- $selectors := dict "revision" (dict "operator" "In" "values" (list (include "meshpass.revision" .))) }}
{{- if or (not .Values.revision) .Values.validation.unlabelled (has "default" (.Values.revisionTags | default list)) }}
{{- $_ := set $selectors "unlabelled" (dict "operator" "DoesNotExist") }}
{{- end }}

{{- /* Repeating the Fail that istiod has set neither undoes it nor, in a server-side apply, conflicts. */}}
{{- $policies := dict }}
{{- range (lookup "admissionregistration.k8s.io/v1" "ValidatingWebhookConfiguration" "" $name).webhooks }}
{{- if eq .failurePolicy "Fail" }}
{{- $_ := set $policies .name "Fail" }}
{{- end }}
{{- end -}}

apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  name: {{ $name }}
  labels:
    {{- include "meshpass.labels" . | nindent 4 }}
  {{- with (.Values.webhooks).annotations }}
  annotations: {{ toJson . }}
  {{- end }}
webhooks:
  {{- range $prefix, $selector := $selectors }}
  {{- $webhook := print $prefix ".validation.meshpass.io" }}
  - name: {{ $webhook }}
    {{- include "meshpass.webhook" (list $ "/validate") | nindent 4 }}
    failurePolicy: {{ get $policies $webhook | default $.Values.validation.initialFailurePolicy }}
    rules:
      - operations: [CREATE, UPDATE]
        apiGroups: [networking.istio.io, security.istio.io, telemetry.istio.io, extensions.istio.io]
        apiVersions: ["*"]
        resources: ["*"]
    objectSelector:
      matchExpressions:
        - {{ set $selector "key" "istio.io/rev" | toJson }}
  {{- end }}
