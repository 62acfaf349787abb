{{- /* For Prometheus Operator. After `helm upgrade --reuse-values` from 0.1.0, the values are absent. */}}
{{- $monitoring := .Values.monitoring | default dict }}
{{- $suffix := include "meshpass.suffix" . }}
{{- $labels := merge (dict) ($monitoring.labels | default dict) (include "meshpass.labels" . | fromYaml) }}
{{- $metadata := dict "namespace" .Release.Namespace "labels" $labels }}

{{- if $monitoring.podMonitors }}
---
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata: {{ set $metadata "name" (print "meshpass-istiod" $suffix) | toJson }}
spec:
  selector:
    matchLabels:
      {{- include "meshpass.selector" . | nindent 6 }}
  podMetricsEndpoints:
    - port: http-monitoring
      {{- with $monitoring.interval }}
      interval: {{ toJson . }}
      {{- end }}
---
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata: {{ set $metadata "name" (print "meshpass-proxies" $suffix) | toJson }}
spec:
  namespaceSelector: {any: true}
  selector: {}
  podMetricsEndpoints:
    {{- /* A pod with Envoy declares the first, and a proxyless one the second. */}}
    {{- range list "http-envoy-prom" "mesh-metrics" }}
    - port: {{ . }}
      path: /stats/prometheus
      {{- with $monitoring.interval }}
      interval: {{ toJson . }}
      {{- end }}
      relabelings:
        # Each revision scrapes its own pods, so that nothing counts twice while two are installed.
        - action: keep
          sourceLabels: [__meta_kubernetes_pod_annotation_istio_io_rev, __meta_kubernetes_pod_phase]
          regex: {{ print (include "meshpass.revision" $) ";Running" | toJson }}
        {{- if eq . "http-envoy-prom" }}
        # The status port serves the agent's metrics along with Envoy's.
        - action: replace
          sourceLabels: [__address__]
          regex: '(.+):\d+'
          replacement: '$1:{{ dig "defaultConfig" "statusPort" 15020 ($.Values.meshConfig | default dict) | int }}'
          targetLabel: __address__
        - action: replace
          sourceLabels: [__address__, __meta_kubernetes_pod_annotation_status_sidecar_istio_io_port]
          regex: '(.+):\d+;([1-9]\d*)'
          replacement: '$1:$2'
          targetLabel: __address__
        {{- end }}
    {{- end }}
{{- end }}

{{- if $monitoring.alerts }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata: {{ set $metadata "name" (print "meshpass" $suffix) | toJson }}
{{- /* A chart cannot read outside its folder, so this is a copy of deploy/prometheus/alerts.yaml. */}}
spec: {{ .Files.Get "files/alerts.yaml" | fromYaml | toJson }}
{{- end }}
