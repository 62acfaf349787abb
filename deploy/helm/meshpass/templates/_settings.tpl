{{- define "meshpass.mesh" }}
{{- $address := printf "%s.%s.svc:15012" (include "meshpass.istiod" .) .Release.Namespace }}
{{- $mesh := dict "rootNamespace" .Release.Namespace "defaultConfig" (dict "discoveryAddress" $address) }}
{{- with dig "ingressgateway" "namespace" "" (.Values.gateways | default dict) }}
{{- $_ := set $mesh "ingressNamespace" . }}
{{- end }}
{{- $mesh = mergeOverwrite $mesh (.Values.meshConfig | default dict) }}

{{- /* Settings pasted from Istio would send every sidecar to its istiod, in silence. */}}
{{- $given := toString $mesh.defaultConfig.discoveryAddress }}
{{- if and (regexMatch `^istiod(-[^.]+)?\.[^.]+\.svc[.:]` $given) (not (hasPrefix (trimSuffix ":15012" $address) $given)) }}
{{- fail (printf "meshConfig.defaultConfig.discoveryAddress names another istiod than this release's, %s: leave it out" $address) }}
{{- end }}
{{- toYaml $mesh }}
{{- end }}

{{- define "meshpass.injectorSettings" }}
{{- $injector := dict
  "version" 1
  "image" (include "meshpass.image" (list . "sidecar"))
  "imagePullPolicy" .Values.imagePullPolicy
  "imagePullSecrets" (.Values.imagePullSecrets | default list) }}
{{- mergeOverwrite $injector (.Values.injector | default dict) | toYaml }}
{{- end }}
