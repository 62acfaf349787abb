{{/*
Takes a Deployment's namespace and name, its `replicas` and its `autoscaling`, and gives its field.

Under an autoscaler the count is not the chart's. But Kubernetes resets a field that its only owner
stops naming, which would leave one pod. So the running count is repeated until another owns it.
*/}}
{{- define "meshpass.replicas" }}
{{- if not (last .).enabled -}}
replicas: {{ index . 2 | int }}
{{- else }}
{{- with lookup "apps/v1" "Deployment" (first .) (index . 1) }}
{{- $isHandedOver := false }}
{{- range .metadata.managedFields }}
{{- if and (eq .manager "helm") (eq .operation "Apply") }}
{{- $isHandedOver = not (hasKey (dig "fieldsV1" "f:spec" dict .) "f:replicas") }}
{{- end }}
{{- end }}
{{- if not $isHandedOver -}}
replicas: {{ int .spec.replicas }}
{{- end }}
{{- end }}
{{- end }}
{{- end }}

{{/* Takes the values' prefix for messages, a Deployment's metadata, its resources and its `autoscaling`. */}}
{{- define "meshpass.autoscaler" }}
{{- $prefix := first . }}
{{- $metadata := index . 1 }}
{{- $resources := index . 2 }}
{{- with last . }}
{{- if .enabled }}
{{- $least := .minReplicas | default 2 | int }}
{{- $most := .maxReplicas | default 5 | int }}
{{- if gt $least $most }}
{{- fail (printf "%sautoscaling.minReplicas is %d, which is above maxReplicas, %d" $prefix $least $most) }}
{{- end }}
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata: {{ toJson $metadata }}
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: {{ toJson $metadata.name }}}
  minReplicas: {{ $least }}
  maxReplicas: {{ $most }}
  metrics:
    {{- range $resource, $target := dict "cpu" (dig "cpuUtilization" 80 .) "memory" .memoryUtilization }}
    {{- if $target }}
    {{- /* Kubernetes would accept this autoscaler, and it would never scale. */}}
    {{- if not (or (get ($resources.requests | default dict) $resource) (get ($resources.limits | default dict) $resource)) }}
    {{- fail (printf "%sautoscaling.%sUtilization is a share of %sresources.requests.%s: set that too" $prefix $resource $prefix $resource) }}
    {{- end }}
    - type: Resource
      resource: {name: {{ $resource }}, target: {type: Utilization, averageUtilization: {{ int $target }}}}
    {{- end }}
    {{- end }}
  {{- with .behavior }}
  behavior: {{ toJson . }}
  {{- end }}
{{- end }}
{{- end }}
{{- end }}
