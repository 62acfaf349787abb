{{- /* Takes the context and a name. The caller adds to namespaceSelector, and gives objectSelector. */}}
{{- define "meshpass.injection" -}}
- name: {{ last . }}.injection.meshpass.io
  {{- include "meshpass.webhook" (list (first .) "/inject") | nindent 2 }}
  failurePolicy: Fail  # a pod with no sidecar would be outside every policy
  rules:
    - {operations: [CREATE], apiGroups: [""], apiVersions: [v1], resources: [pods], scope: Namespaced}
  namespaceSelector:
    matchExpressions:
      - key: kubernetes.io/metadata.name
        operator: NotIn
        values: [kube-system, kube-public, kube-node-lease, local-path-storage]
{{- end }}

{{- /* From another namespace no name would clash, and two roots would fight over one ConfigMap. */}}
{{- $name := include "meshpass.injector" . }}
{{- $revision := include "meshpass.revision" . }}
{{- if .Release.IsInstall }}
{{- range (lookup "admissionregistration.k8s.io/v1" "MutatingWebhookConfiguration" "" "").items }}
{{- $claims := pick (.metadata.labels | default dict) "istio.io/rev" "istio.io/tag" "meshpass.io/revision" }}
{{- if and (ne .metadata.name $name) (has $revision (values $claims)) }}
{{- fail (printf "%s already injects for the revision %s: set `revision` to another name" .metadata.name $revision) }}
{{- end }}
{{- end }}
{{- end }}

{{- $revision = toJson $revision -}}
# Selectors have no "or", so each way to ask is a webhook. No pod matches two, here or in Istio's.
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  name: {{ $name }}
  labels:
    meshpass.io/revision: {{ $revision }}
    {{- include "meshpass.labels" . | nindent 4 }}
webhooks:
  {{- include "meshpass.injection" (list . "namespace-revision") | nindent 2 }}
        - {key: istio-injection, operator: DoesNotExist}
        - {key: istio.io/rev, operator: In, values: [{{ $revision }}]}
    objectSelector:
      matchExpressions:
        - {key: sidecar.istio.io/inject, operator: NotIn, values: ["false"]}

  {{- include "meshpass.injection" (list . "pod-revision") | nindent 2 }}
        - {key: istio-injection, operator: DoesNotExist}
        - {key: istio.io/rev, operator: DoesNotExist}
    objectSelector:
      matchExpressions:
        - {key: sidecar.istio.io/inject, operator: NotIn, values: ["false"]}
        - {key: istio.io/rev, operator: In, values: [{{ $revision }}]}

  {{- if not .Values.revision }}
  {{- include "meshpass.injection" (list . "namespace") | nindent 2 }}
        - {key: istio-injection, operator: In, values: [enabled]}
    objectSelector:
      matchExpressions:
        - {key: sidecar.istio.io/inject, operator: NotIn, values: ["false"]}

  {{- include "meshpass.injection" (list . "pod") | nindent 2 }}
        - {key: istio-injection, operator: DoesNotExist}
        - {key: istio.io/rev, operator: DoesNotExist}
    objectSelector:
      matchExpressions:
        - {key: sidecar.istio.io/inject, operator: In, values: ["true"]}
        - {key: istio.io/rev, operator: DoesNotExist}
  {{- end }}
