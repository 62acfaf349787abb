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

{{/* Takes a list of volumes, and gives the names of their Secrets, in JSON. */}}
{{- define "meshpass.secretsIn" }}
{{- $names := list }}
{{- range $volume := . }}
{{- $names = append $names (dig "secret" "secretName" "" $volume) }}
{{- range dig "projected" "sources" list $volume }}
{{- $names = append $names (dig "secret" "name" "" .) }}
{{- end }}
{{- end }}
{{- compact $names | toJson }}
{{- end }}

{{/* Takes the context and a namespace, and gives the names of istiod's Secrets there, in JSON. */}}
{{- define "meshpass.reservedSecrets" }}
{{- $ := first . }}
{{- $reserved := list }}
{{- if eq "use" (include "meshpass.gatewayVerb" .) }}
{{- $reserved = list "istio-ca-secret" "cacerts" "meshpass-ca-order" "meshpass-jwt-keys" "istiod-tls" }}
{{- end }}
{{- if eq (last .) $.Release.Namespace }}
{{- $reserved = concat $reserved (include "meshpass.secretsIn" $.Values.volumes | fromJsonArray) }}
{{- end }}
{{- toJson $reserved }}
{{- end }}

{{/*
Takes the context and a namespace. An istiod of 0.1.0 does not know `use`, and would send a new
gateway pod no certificate. So while one runs, this gives the Secrets that Gateways name, in JSON.
*/}}
{{- define "meshpass.secretsForEarlierIstiod" }}
{{- $ := first . }}
{{- $namespace := last . }}
{{- $earlier := include "meshpass.selector" $ | fromYaml | merge (dict "app.kubernetes.io/version" "0.1.0") }}
{{- $isRunning := false }}
{{- if and $.Release.IsUpgrade (eq "use" (include "meshpass.gatewayVerb" .)) }}
{{- range (lookup "v1" "Pod" $.Release.Namespace "").items }}
{{- $labels := .metadata.labels | default dict }}
{{- $isRunning = or $isRunning (deepEqual $labels (merge (deepCopy $earlier) $labels)) }}
{{- end }}
{{- end }}
{{- $named := list }}
{{- if and $isRunning ($.Capabilities.APIVersions.Has "networking.istio.io/v1/Gateway") }}
{{- range (lookup "networking.istio.io/v1" "Gateway" "" "").items }}
{{- /* It is searched as text, as a stored Gateway of the wrong shape must not stop the upgrade. */}}
{{- range regexFindAll `"(credentialName|caCertCredentialName)":"[^"]*"|"credentialNames":\[[^\]]*` (toJson .spec) -1 }}
{{- range regexFindAll `"[-a-z0-9.]+"` . -1 }}
{{- $name := trimAll `"` . }}
{{- $named = concat $named (list $name (print $name "-cacert") (trimSuffix "-cacert" $name)) }}
{{- end }}
{{- end }}
{{- end }}
{{- end }}
{{- $reserved := include "meshpass.reservedSecrets" . | fromJsonArray }}
{{- $given := list }}
{{- if $named }}
{{- range (lookup "v1" "Secret" $namespace "").items }}
{{- if and (has .metadata.name $named) (not (has .metadata.name $reserved)) }}
{{- $given = append $given .metadata.name }}
{{- end }}
{{- end }}
{{- end }}
{{- toJson $given }}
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
{{- $reserved := include "meshpass.reservedSecrets" (list $ $namespace) | fromJsonArray }}
{{- range $field, $names := dict "secrets" $gateway.secrets "volumes" (include "meshpass.secretsIn" $gateway.volumes | fromJsonArray) }}
{{- range $names }}
{{- if has . $reserved }}
{{- fail (printf "gateways.%s.%s: %s is a Secret of istiod's, which no gateway may read. Keep the gateway's certificates under another name." $key $field .) }}
{{- end }}
{{- end }}
{{- end }}
{{- end }}
