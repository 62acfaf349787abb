apiVersion: v1
kind: Service
{{ include "meshpass.metadata" (list . (include "meshpass.istiod" .)) }}
spec:
  selector:
    {{- include "meshpass.selector" . | nindent 4 }}
  ports:
    - {name: tls-xds, port: 15012, targetPort: 15012}
    - {name: https-webhooks, port: 443, targetPort: https-webhooks}  # by name, as a rollout may change it
    - {name: http-monitoring, port: 15014, targetPort: 15014}

{{- /* Each is apart from istiod's own, so that the webhooks and the metrics stay inside the cluster. */}}
{{- $exposed := list }}
{{- if .Values.machines.host }}
{{- $exposed = append $exposed (list "machines" "tls-xds" 15012 .Values.machines) }}
{{- end }}
{{- if (.Values.oidc).issuer }}
{{- $exposed = append $exposed (list "oidc" "tls-oidc" 8444 .Values.oidc) }}
{{- end }}
{{- if (.Values.bundleEndpoint).enabled }}
{{- $exposed = append $exposed (list "bundle" "tls-bundle" 8443 .Values.bundleEndpoint) }}
{{- end }}
{{- range $exposed }}
{{- $name := index . 0 }}
{{- $portName := index . 1 }}
{{- $targetPort := index . 2 }}
{{- with index . 3 }}
---
apiVersion: v1
kind: Service
{{ include "meshpass.metadata" (list $ (print "meshpass-" $name (include "meshpass.suffix" $))) }}
  {{- with .annotations }}
  annotations: {{ toJson . }}
  {{- end }}
spec:
  type: {{ .serviceType }}
  {{- with .sourceRanges }}
  loadBalancerSourceRanges: {{ toJson . }}
  {{- end }}
  selector:
    {{- include "meshpass.selector" $ | nindent 4 }}
  ports:
    - name: {{ $portName }}
      port: {{ int .port }}
      targetPort: {{ $targetPort }}
      {{- if eq .serviceType "NodePort" }}
      nodePort: {{ int .port }}
      {{- end }}
{{- end }}
{{- end }}
