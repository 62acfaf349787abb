apiVersion: v1
kind: ConfigMap
{{ include "meshpass.metadata" (list . (include "meshpass.meshMap" .)) }}
data:
  mesh: {{ include "meshpass.mesh" . | toJson }}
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
  config: {{ include "meshpass.injectorSettings" . | toJson }}
