apiVersion: v1
kind: Service
{{ include "meshpass.metadata" (list . (include "meshpass.istiod" .)) }}
spec:
  selector:
    {{- include "meshpass.selector" . | nindent 4 }}
  ports:
    - {name: tls-xds, port: 15012, targetPort: 15012}
    - {name: https-webhooks, port: 443, targetPort: 15017}
    - {name: http-monitoring, port: 15014, targetPort: 15014}

{{- with .Values.machines }}
{{- if .host }}
---
# Apart from istiod's own, so that the webhooks and the metrics stay inside the cluster.
apiVersion: v1
kind: Service
{{ include "meshpass.metadata" (list $ (print "meshpass-machines" (include "meshpass.suffix" $))) }}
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
    - name: tls-xds
      port: {{ int .port }}
      targetPort: 15012
      {{- if eq .serviceType "NodePort" }}
      nodePort: {{ int .port }}
      {{- end }}
{{- end }}
{{- end }}
