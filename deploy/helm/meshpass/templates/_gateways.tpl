{{/* These keep the CA's Secrets from a gateway's account. */}}

{{/*
Takes the context and a namespace. `list` would read a CA's Secrets where there may be any. The API
server gives `use` no meaning, and istiod takes it as leave to send the gateway its certificates.
*/}}
{{- define "meshpass.gatewayVerb" }}
{{- $namespace := last . }}
{{- $hasCa := has $namespace (list (first .).Release.Namespace "istio-system") }}
{{- range list "istio-ca-secret" "cacerts" }}
{{- $hasCa = or $hasCa (not (empty (lookup "v1" "Secret" $namespace .))) }}
{{- end }}
{{- ternary "use" "list" $hasCa }}
{{- end }}

{{/* Takes the context, a gateway's name and its values. */}}
{{- define "meshpass.verifyGateway" }}
{{- $ := first . }}
{{- $key := index . 1 }}
{{- $gateway := last . }}
{{- $namespace := $gateway.namespace | default $.Release.Namespace }}
{{- if regexMatch "^(istiod|credentials)(-|$)" $key }}
{{- fail (printf "gateways.%s: its Role could take the name of one of istiod's. Choose another name." $key) }}
{{- end }}
{{- $reserved := list }}
{{- if eq "use" (include "meshpass.gatewayVerb" (list $ $namespace)) }}
{{- $reserved = list "istio-ca-secret" "cacerts" "meshpass-ca-order" "istiod-tls" }}
{{- end }}
{{- if eq $namespace $.Release.Namespace }}
{{- range $volume := $.Values.volumes }}
{{- $reserved = append $reserved (dig "secret" "secretName" "" $volume) }}
{{- range dig "projected" "sources" list $volume }}
{{- $reserved = append $reserved (dig "secret" "name" "" .) }}
{{- end }}
{{- end }}
{{- end }}
{{- range $gateway.secrets }}
{{- if has . $reserved }}
{{- fail (printf "gateways.%s.secrets: %s is a Secret of istiod's, which no gateway may read. Keep the gateway's certificates under another name." $key .) }}
{{- end }}
{{- end }}
{{- end }}
