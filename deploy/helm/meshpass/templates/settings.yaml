{{- $address := printf "%s.%s.svc:15012" (include "meshpass.istiod" .) .Release.Namespace }}
{{- $mesh := dict "rootNamespace" .Release.Namespace "defaultConfig" (dict "discoveryAddress" $address) }}
{{- $mesh = mergeOverwrite $mesh (.Values.meshConfig | default dict) }}

{{- /* Settings pasted from Istio would send every sidecar to its istiod, in silence. */}}
{{- $given := toString $mesh.defaultConfig.discoveryAddress }}
{{- if and (regexMatch `^istiod(-[^.]+)?\.[^.]+\.svc[.:]` $given) (not (hasPrefix (trimSuffix ":15012" $address) $given)) }}
{{- fail (printf "meshConfig.defaultConfig.discoveryAddress names another istiod than this release's, %s: leave it out" $address) }}
{{- end }}

{{- $injector := dict
  "version" 1
  "image" (printf "%s/sidecar:%s" .Values.hub (include "meshpass.tag" .))
  "imagePullPolicy" .Values.imagePullPolicy
  "imagePullSecrets" (.Values.imagePullSecrets | default list) -}}
apiVersion: v1
kind: ConfigMap
{{ include "meshpass.metadata" (list . (include "meshpass.meshMap" .)) }}
data:
  mesh: {{ toYaml $mesh | toJson }}
  # For `meshpass vm bundle`.
  rootConfigMap: {{ include "meshpass.rootMap" . }}
  {{- with .Values.machines.host }}
  {{- $host := contains ":" . | ternary (printf "[%s]" .) . }}
  machinesAddress: {{ printf "%s:%d" $host (int $.Values.machines.port) | toJson }}
  {{- end }}
---
apiVersion: v1
kind: ConfigMap
{{ include "meshpass.metadata" (list . (include "meshpass.injectorMap" .)) }}
data:
  config: {{ mergeOverwrite $injector (.Values.injector | default dict) | toYaml | toJson }}
