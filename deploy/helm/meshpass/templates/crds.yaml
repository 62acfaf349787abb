{{- /*
Not in crds/, where Helm would never upgrade them, and Helm 4 would apply them over Istio's.
They have no schema, which would prune a misspelled field before istiod could refuse it.
*/}}
{{- if .Values.crds.install }}
{{- $description := "Meshpass's istiod checks this resource." }}
{{- range $group, $kinds := .Files.Get "files/kinds.yaml" | fromYaml }}
{{- range $kind, $_ := $kinds }}
{{- $name := printf "%s.%s" .plural $group }}

{{- /* Annotations survive when Istio's CRD is applied over ours. The description does not. */}}
{{- $isOurs := true }}
{{- with lookup "apiextensions.k8s.io/v1" "CustomResourceDefinition" "" $name }}
{{- $isOurs = and
  (eq (dig "annotations" "meta.helm.sh/release-name" "" .metadata) $.Release.Name)
  (eq (dig "annotations" "meta.helm.sh/release-namespace" "" .metadata) $.Release.Namespace)
  (eq (dig "schema" "openAPIV3Schema" "description" "" (first .spec.versions)) $description) }}
{{- end }}

{{- if $isOurs }}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: {{ $name }}
  labels:
    app.kubernetes.io/name: meshpass
  annotations:
    helm.sh/resource-policy: keep  # deleting a CRD deletes every policy of its kind
spec:
  group: {{ $group }}
  scope: Namespaced
  names:
    kind: {{ $kind }}
    plural: {{ .plural }}
    categories: [istio-io, {{ replace "." "-" $group }}]
    {{- with .shortNames }}
    shortNames: {{ toJson . }}
    {{- end }}
  versions:
    {{- $columns := .columns }}
    {{- range $index, $version := .versions }}
    - name: {{ $version }}
      served: true
      storage: {{ eq $index 0 }}
      subresources: {status: {}}
      schema:
        openAPIV3Schema:
          description: {{ $description }}
          type: object
          x-kubernetes-preserve-unknown-fields: true
      additionalPrinterColumns:
        {{- range $columns }}
        - {name: {{ first . }}, type: string, jsonPath: {{ last . | toJson }}}
        {{- end }}
        - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
    {{- end }}
{{- end }}
{{- end }}
{{- end }}
{{- end }}
