{{- /*
Whoever may create any Deployment can read every Secret and use every service account. This holds
istiod's writes to what a gateway needs.
*/}}
{{- if include "meshpass.deploysGateways" . }}
{{- $name := print "meshpass-gateways" (include "meshpass.clusterSuffix" .) }}
{{- $metadata := dict "name" $name "labels" (include "meshpass.labels" . | fromYaml) }}
{{- $maps := list (include "meshpass.rootMap" .) (include "meshpass.crlMap" .) }}
{{- $user := printf "system:serviceaccount:%s:%s" .Release.Namespace (include "meshpass.istiod" .) -}}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {{ toJson $metadata }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: [apps], apiVersions: [v1], resources: [deployments], operations: [CREATE, UPDATE, DELETE]}
      - {apiGroups: [""], apiVersions: [v1], resources: [services, serviceaccounts], operations: [CREATE, UPDATE, DELETE]}
  matchConditions:
    - name: istiod
      expression: {{ printf "request.userInfo.username == %s" (toJson $user) | toJson }}
  variables:
    - name: pods
      expression: "object != null && request.kind.kind == 'Deployment' ? [object.spec.template.spec] : []"
    - name: services
      expression: "object != null && request.kind.kind == 'Service' ? [object.spec] : []"
  validations:
    - message: istiod may write only what a Gateway owns
      expression: >-
        [object, oldObject].all(item, item == null || item.metadata.?ownerReferences.orValue([]).exists(
        owner, owner.kind == 'Gateway' && owner.apiVersion.startsWith('gateway.networking.k8s.io/')))
    - message: a gateway's Service selects a gateway's pods, and has no external IP or name
      expression: >-
        variables.services.all(spec, !has(spec.externalIPs) && !has(spec.externalName)
        && 'gateway.networking.k8s.io/gateway-name' in spec.?selector.orValue({}))
    - message: a gateway's pod has no access to its node, and no privilege
      expression: >-
        variables.pods.all(pod, !pod.?hostNetwork.orValue(false) && !pod.?hostPID.orValue(false)
        && !pod.?hostIPC.orValue(false) && !has(pod.initContainers)
        && pod.containers.all(item, item.securityContext.allowPrivilegeEscalation == false
        && item.securityContext.runAsNonRoot == true && !has(item.securityContext.capabilities.add)
        && item.?ports.orValue([]).all(port, !has(port.hostPort))))
    - message: a gateway's pod gets no Secret, no other volume, and no token for the API server
      expression: >-
        variables.pods.all(pod, pod.?automountServiceAccountToken.orValue(true) == false
        && pod.containers.all(item, !has(item.envFrom)
        && item.?env.orValue([]).all(entry, !entry.?valueFrom.?secretKeyRef.hasValue()
        && !entry.?valueFrom.?configMapKeyRef.hasValue()))
        && pod.?volumes.orValue([]).all(volume, has(volume.emptyDir) || has(volume.downwardAPI)
        || has(volume.configMap) && volume.configMap.name in {{ toJson $maps }}
        || has(volume.projected) && volume.projected.sources.all(
        source, source.?serviceAccountToken.?audience.orValue('') == 'istio-ca')))
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {{ toJson $metadata }}
spec:
  policyName: {{ $name }}
  validationActions: [Deny]
{{- end }}
