{{/* Throughout the chart, a value reaches YAML through toJson, so that it stays one value. */}}

{{- define "meshpass.revision" }}{{ .Values.revision | default "default" }}{{ end }}
{{- define "meshpass.suffix" }}{{ with .Values.revision }}-{{ . }}{{ end }}{{ end }}
{{- define "meshpass.istiod" }}istiod{{ include "meshpass.suffix" . }}{{ end }}
{{- define "meshpass.meshMap" }}istio{{ include "meshpass.suffix" . }}{{ end }}
{{- define "meshpass.injectorMap" }}meshpass-injector{{ include "meshpass.suffix" . }}{{ end }}
{{- define "meshpass.federationMap" }}meshpass-federation{{ include "meshpass.suffix" . }}{{ end }}
{{- define "meshpass.rootMap" }}istio-ca-root-cert{{ include "meshpass.suffix" . }}{{ end }}
{{- define "meshpass.crlMap" }}istio-ca-crl{{ include "meshpass.suffix" . }}{{ end }}

{{/* Takes the context and an image's name. */}}
{{- define "meshpass.image" }}
{{- $ := first . }}
{{- printf "%s/%s:%s" $.Values.hub (last .) ($.Values.tag | default $.Chart.AppVersion) }}
{{- with get ($.Values.digests | default dict) (last .) }}@{{ . }}{{ end }}
{{- end }}

{{/* After `helm upgrade --reuse-values` from 0.1.0, the value is absent. */}}
{{- define "meshpass.hasGatewayApi" }}{{ if dig "enabled" true (.Values.gatewayApi | default dict) }}true{{ end }}{{ end }}

{{/* Only an admission policy can limit what istiod deploys, and Kubernetes has those from 1.30. */}}
{{- define "meshpass.deploysGateways" }}
{{- if semverCompare ">=1.30.0-0" .Capabilities.KubeVersion.Version }}{{ include "meshpass.hasGatewayApi" . }}{{ end }}
{{- end }}

{{/* What has no namespace takes the release's into its name. */}}
{{- define "meshpass.clusterSuffix" }}{{ include "meshpass.suffix" . }}-{{ .Release.Namespace }}{{ end }}
{{- define "meshpass.injector" }}meshpass-injector{{ include "meshpass.clusterSuffix" . }}{{ end }}
{{- define "meshpass.validator" }}meshpass-validator{{ include "meshpass.clusterSuffix" . }}{{ end }}

{{/* No istio.io/rev: Istio's istiod writes its own root into webhooks that have its revision's. */}}
{{- define "meshpass.labels" -}}
app.kubernetes.io/name: meshpass
app.kubernetes.io/instance: {{ toJson .Release.Name }}
app.kubernetes.io/version: {{ toJson .Chart.AppVersion }}
{{- end }}

{{/* Takes the context and a name. Control planes find each other by the first two labels. */}}
{{- define "meshpass.metadata" }}
{{- $ := first . -}}
metadata:
  name: {{ last . }}
  namespace: {{ toJson $.Release.Namespace }}
  labels:
    app: istiod
    istio.io/rev: {{ include "meshpass.revision" $ | toJson }}
    {{- include "meshpass.labels" $ | nindent 4 }}
{{- end }}

{{- define "meshpass.selector" -}}
app: istiod
istio.io/rev: {{ include "meshpass.revision" . | toJson }}
app.kubernetes.io/name: meshpass
{{- end }}

{{/*
Takes the context and a path. It gives no caBundle: that field is istiod's, and Helm leaves alone
what no version of a release has named.
*/}}
{{- define "meshpass.webhook" }}
{{- $ := first . -}}
admissionReviewVersions: [v1]
sideEffects: None
timeoutSeconds: 10
clientConfig:
  service:
    name: {{ include "meshpass.istiod" $ }}
    namespace: {{ toJson $.Release.Namespace }}
    port: 443
    path: {{ last . }}
{{- end }}
