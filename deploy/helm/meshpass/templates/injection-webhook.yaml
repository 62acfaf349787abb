{{- /* Takes the context, a name, the namespace's and the pod's requirements, and AKS's selectors. */}}
{{- define "meshpass.injection" -}}
{{- $name := print (index . 1) ".injection.meshpass.io" }}
{{- $system := list "kube-system" "kube-public" "kube-node-lease" "local-path-storage" }}
{{- $namespaces := prepend (index . 2) (dict "key" "kubernetes.io/metadata.name" "operator" "NotIn" "values" $system) -}}
- name: {{ $name }}
  {{- include "meshpass.webhook" (list (first .) "/inject") | nindent 2 }}
  failurePolicy: Fail  # a pod with no sidecar would be outside every policy
  reinvocationPolicy: {{ ((first .).Values.webhooks).reinvocationPolicy | default "Never" }}
  rules:
    - {operations: [CREATE], apiGroups: [""], apiVersions: [v1], resources: [pods], scope: Namespaced}
  namespaceSelector: {{ get (last .) $name | default (dict "matchExpressions" $namespaces) | toJson }}
  objectSelector: {{ dict "matchExpressions" (index . 3) | toJson }}
{{- end }}

{{- $name := include "meshpass.injector" . }}
{{- $revision := include "meshpass.revision" . }}
{{- $tags := without (.Values.revisionTags | default list) $revision }}
{{- range (lookup "admissionregistration.k8s.io/v1" "MutatingWebhookConfiguration" "" "").items }}
{{- if ne .metadata.name $name }}
{{- $labels := .metadata.labels | default dict }}
{{- /* From another namespace no name would clash, and two roots would fight over one ConfigMap. */}}
{{- $claims := pick $labels "istio.io/rev" "istio.io/tag" "meshpass.io/revision" | values }}
{{- if and $.Release.IsInstall (or (has $revision $claims) (hasKey $labels (print "tags.meshpass.io/" $revision))) }}
{{- fail (printf "%s already injects for the revision %s: set `revision` to another name" .metadata.name $revision) }}
{{- end }}
{{- /* Two releases may have one tag, so that it moves with no moment in which pods get no sidecar. */}}
{{- $theirs := get $labels "meshpass.io/revision" | default (get $labels "istio.io/rev") }}
{{- if and (has $theirs $tags) (ne $theirs "default") }}
{{- fail (printf "revisionTags: %s is the revision of %s: choose another tag" $theirs .metadata.name) }}
{{- end }}
{{- end }}
{{- end }}

{{- $noInjection := dict "key" "istio-injection" "operator" "DoesNotExist" }}
{{- $noRevision := dict "key" "istio.io/rev" "operator" "DoesNotExist" }}
{{- $willing := dict "key" "sidecar.istio.io/inject" "operator" "NotIn" "values" (list "false") }}
{{- $edited := include "meshpass.editedSelectors" . | fromJson -}}

# Selectors have no "or", so each way to ask is a webhook. No pod matches two of them.
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  name: {{ $name }}
  labels:
    meshpass.io/revision: {{ toJson $revision }}
    {{- range $tags }}
    tags.meshpass.io/{{ . }}: "true"
    {{- end }}
    {{- include "meshpass.labels" . | nindent 4 }}
  {{- /* AKS need not edit selectors that leave out kube-system. */}}
  annotations: {{ mergeOverwrite (dict "admissions.enforcer/disabled" "true") ((.Values.webhooks).annotations | default dict) | toJson }}
webhooks:
  {{- /* A tag has webhooks of its own, so that no selector changes once it is installed. */}}
  {{- range prepend $tags $revision }}
  {{- $suffix := eq . $revision | ternary "revision" (print "tag." .) }}
  {{- $asks := dict "key" "istio.io/rev" "operator" "In" "values" (list .) }}
  {{- include "meshpass.injection" (list $ (print "namespace-" $suffix) (list $noInjection $asks) (list $willing) $edited) | nindent 2 }}
  {{- include "meshpass.injection" (list $ (print "pod-" $suffix) (list $noInjection $noRevision) (list $willing $asks) $edited) | nindent 2 }}
  {{- end }}

  {{- if has "default" (append $tags $revision) }}
  {{- $enabled := dict "key" "istio-injection" "operator" "In" "values" (list "enabled") }}
  {{- $asks := dict "key" "sidecar.istio.io/inject" "operator" "In" "values" (list "true") }}
  {{- include "meshpass.injection" (list . "namespace" (list $enabled) (list $willing) $edited) | nindent 2 }}
  {{- include "meshpass.injection" (list . "pod" (list $noInjection $noRevision) (list $asks $noRevision) $edited) | nindent 2 }}
  {{- end }}
  {{- include "meshpass.replicasWebhook" . | nindent 2 }}
