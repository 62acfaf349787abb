{{/*
Takes a Deployment's namespace and name, its `replicas` and its `autoscaling`, and gives its field.

Under an autoscaler the count is not the chart's. But Kubernetes resets a field that its only owner
stops naming, which would leave one pod. So the running count is repeated until the autoscaler has
changed it. It starts within the range, or the autoscaler would act before the webhook below exists.
*/}}
{{- define "meshpass.replicas" }}
{{- $autoscaling := last . }}
{{- if not $autoscaling.enabled -}}
replicas: {{ index . 2 | int }}
{{- else if lookup "v1" "Namespace" "" "kube-system" }}
{{- /* That finds nothing under `helm template`, whose output is applied again and again. */}}
{{- $running := lookup "apps/v1" "Deployment" (first .) (index . 1) }}
{{- $isHandedOver := false }}
{{- range dig "metadata" "managedFields" list $running }}
{{- if and (eq .manager "helm") (eq .operation "Apply") }}
{{- $isHandedOver = not (hasKey (dig "fieldsV1" "f:spec" dict .) "f:replicas") }}
{{- end }}
{{- end }}
{{- if not $isHandedOver -}}
replicas: {{ dig "spec" "replicas" 0 $running | max ($autoscaling.minReplicas | default 2) | min ($autoscaling.maxReplicas | default 5) }}
{{- end }}
{{- end }}
{{- end }}

{{/* Takes a Deployment's metadata and its `autoscaling`, and gives the metadata in JSON. */}}
{{- define "meshpass.deploymentMetadata" }}
{{- $marked := dict "annotations" (dict "meshpass.io/autoscaled" "true") }}
{{- merge ((last .).enabled | not | ternary (dict) $marked) (first .) | toJson }}
{{- end }}

{{/*
With any autoscaler, this gives a webhook for those Deployments. It keeps the autoscaler from owning
the count, which `helm rollback` would conflict with, and a revision's count from replacing it.
*/}}
{{- define "meshpass.replicasWebhook" }}
{{- $scaled := list }}
{{- if (.Values.autoscaling).enabled }}
{{- $scaled = list (print .Release.Namespace "/" (include "meshpass.istiod" .)) }}
{{- end }}
{{- range $key, $gateway := .Values.gateways }}
{{- if ($gateway.autoscaling).enabled }}
{{- $scaled = append $scaled (print ($gateway.namespace | default $.Release.Namespace) "/meshpass-" $key (include "meshpass.suffix" $)) }}
{{- end }}
{{- end }}
{{- if $scaled -}}
- name: replicas.meshpass.io
  {{- include "meshpass.webhook" (list . "/replicas") | nindent 2 }}
  failurePolicy: Ignore  # scaling must work while no istiod answers
  rules:
    - {operations: [UPDATE], apiGroups: [apps], apiVersions: [v1], resources: [deployments, deployments/scale]}
  matchConditions:
    - name: autoscaled
      expression: {{ print "request.namespace + '/' + request.name in " (toJson $scaled) | toJson }}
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
