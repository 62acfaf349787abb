{{- define "meshpass.gatewayVolumes" -}}
mounts:
  - {name: workload-socket, mountPath: /var/run/secrets/workload-spiffe-uds}
  - {name: istiod-ca-cert, mountPath: /var/run/secrets/istio}
  - {name: istio-ca-crl, mountPath: /var/run/secrets/istio/crl}
  - {name: istio-token, mountPath: /var/run/secrets/tokens}
  - {name: istio-envoy, mountPath: /etc/istio/proxy}
  - {name: istio-podinfo, mountPath: /etc/istio/pod}
volumes:
  - {name: workload-socket, emptyDir: {}}
  - {name: istiod-ca-cert, configMap: {name: {{ include "meshpass.rootMap" $ }}}}
  - {name: istio-ca-crl, configMap: {name: {{ include "meshpass.crlMap" $ }}, optional: true}}
  - name: istio-token
    projected:
      sources:
        - serviceAccountToken: {path: istio-token, audience: istio-ca, expirationSeconds: 43200}
  - {name: istio-envoy, emptyDir: {medium: Memory}}
  - name: istio-podinfo
    downwardAPI:
      items:
        - {path: labels, fieldRef: {fieldPath: metadata.labels}}
        - {path: annotations, fieldRef: {fieldPath: metadata.annotations}}
{{- end }}

{{- /* Takes the chart's list, the user's, and the field by which a user's item replaces the chart's. */}}
{{- define "meshpass.overridden" }}
{{- $field := last . }}
{{- $theirs := index . 1 | default list }}
{{- $taken := list }}
{{- range $theirs }}{{ $taken = append $taken (get . $field) }}{{ end }}
{{- $kept := list }}
{{- range first . }}
{{- if not (has (get . $field) $taken) }}{{ $kept = append $kept . }}{{ end }}
{{- end }}
{{- concat $kept $theirs | toJson }}
{{- end }}

{{- $own := include "meshpass.gatewayVolumes" . | fromYaml }}
{{- $mesh := include "meshpass.mesh" . | fromYaml }}
{{- $injector := include "meshpass.injectorSettings" . | fromYaml }}
{{- $usualPorts := list (dict "name" "http" "port" 80 "targetPort" 8080) (dict "name" "https" "port" 443 "targetPort" 8443) }}
{{- $usualResources := dict "requests" (dict "cpu" "100m" "memory" "128Mi") "limits" (dict "cpu" "2" "memory" "1Gi") }}

{{- range $key, $gateway := .Values.gateways }}
{{- $name := print "meshpass-" $key (include "meshpass.suffix" $) }}
{{- $namespace := $gateway.namespace | default $.Release.Namespace }}
{{- $autoscaling := $gateway.autoscaling | default dict }}
{{- $resources := $gateway.resources | default $usualResources }}
{{- $selector := dict "app" $name "istio" $key }}
{{- $labels := merge (dict) $selector (include "meshpass.labels" $ | fromYaml) }}
{{- $metadata := dict "name" $name "namespace" $namespace "labels" $labels }}
{{- $proxyConfig := mergeOverwrite (dict "terminationDrainDuration" "25s") (deepCopy $mesh.defaultConfig) ($gateway.proxyConfig | default dict) }}
{{- $trustDomain := $mesh.trustDomain | default "cluster.local" }}
{{- $env := dict "PROXY_CONFIG" (toJson $proxyConfig) "TRUST_DOMAIN" $trustDomain "ISTIO_META_WORKLOAD_NAME" $name "ISTIO_META_UNPRIVILEGED_POD" "true" }}
{{- /* New connections keep coming until every node has seen that a pod is ending. */}}
{{- $_ := set $env "MINIMUM_DRAIN_DURATION" "5s" }}
{{- include "meshpass.verifyGateway" (list $ $key $gateway) }}
{{- $env = mergeOverwrite $env ($injector.env | default dict) ($proxyConfig.proxyMetadata | default dict) }}
---
apiVersion: v1
kind: ServiceAccount
metadata: {{ toJson $metadata }}
automountServiceAccountToken: false  # its Role only tells istiod what it may be given
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {{ toJson $metadata }}
rules:
  {{- with $gateway.secrets }}
  - {apiGroups: [""], resources: [secrets], resourceNames: {{ toJson . }}, verbs: [get]}
  {{- else }}
  - {apiGroups: [""], resources: [secrets], verbs: [{{ include "meshpass.gatewayVerb" (list $ $namespace) }}]}
  {{- with include "meshpass.secretsForEarlierIstiod" (list $ $namespace) | fromJsonArray }}
  - {apiGroups: [""], resources: [secrets], resourceNames: {{ toJson . }}, verbs: [get]}
  {{- end }}
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {{ toJson $metadata }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ $name }}}
subjects:
  - {kind: ServiceAccount, name: {{ $name }}, namespace: {{ toJson $namespace }}}
---
apiVersion: v1
kind: Service
metadata: {{ merge (dict "annotations" ($gateway.serviceAnnotations | default dict)) $metadata | toJson }}
spec:
  type: {{ $gateway.serviceType | default "LoadBalancer" }}
  {{- with $gateway.externalTrafficPolicy }}
  externalTrafficPolicy: {{ . }}
  {{- end }}
  {{- with $gateway.sourceRanges }}
  loadBalancerSourceRanges: {{ toJson . }}
  {{- end }}
  {{- with $gateway.loadBalancerClass }}
  loadBalancerClass: {{ toJson . }}
  {{- end }}
  selector: {{ toJson $selector }}
  ports: {{ $gateway.ports | default $usualPorts | toJson }}
{{- include "meshpass.autoscaler" (list (printf "gateways.%s." $key) $metadata $resources $autoscaling) }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {{ toJson $metadata }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector: {matchLabels: {{ toJson $selector }}}
---
# Written out in full: Helm makes a Deployment before the webhook that could inject its pods.
apiVersion: apps/v1
kind: Deployment
metadata: {{ include "meshpass.deploymentMetadata" (list $metadata $autoscaling) }}
spec:
  {{- include "meshpass.replicas" (list $namespace $name (dig "replicas" 2 $gateway) $autoscaling) | nindent 2 }}
  strategy:
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  selector: {matchLabels: {{ toJson $selector }}}
  template:
    metadata:
      {{- $podLabels := dict "sidecar.istio.io/inject" "false" "service.istio.io/canonical-name" $name }}
      labels: {{ merge $podLabels $labels ($gateway.podLabels | default dict) | toJson }}
      {{- $scraping := dict "prometheus.io/scrape" "true" "prometheus.io/port" "15020" "prometheus.io/path" "/stats/prometheus" }}
      annotations: {{ mergeOverwrite $scraping ($gateway.podAnnotations | default dict) (dict "istio.io/rev" (include "meshpass.revision" $)) | toJson }}
    spec:
      serviceAccountName: {{ $name }}
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        {{- if not (include "meshpass.isOpenShift" $) }}
        runAsUser: 1337
        runAsGroup: 1337
        {{- end }}
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: istio-proxy
          image: {{ toJson $injector.image }}
          imagePullPolicy: {{ toJson $injector.imagePullPolicy }}
          args: [proxy, router, {{ print "--domain=$(POD_NAMESPACE).svc." $.Values.clusterDomain | toJson }}]
          env:
            - {name: POD_NAME, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
            - {name: POD_NAMESPACE, valueFrom: {fieldRef: {fieldPath: metadata.namespace}}}
            - {name: SERVICE_ACCOUNT, valueFrom: {fieldRef: {fieldPath: spec.serviceAccountName}}}
            - {name: INSTANCE_IP, valueFrom: {fieldRef: {fieldPath: status.podIP}}}
            - {name: HOST_IP, valueFrom: {fieldRef: {fieldPath: status.hostIP}}}
            - {name: ISTIO_META_NODE_NAME, valueFrom: {fieldRef: {fieldPath: spec.nodeName}}}
            - {name: ISTIO_CPU_LIMIT, valueFrom: {resourceFieldRef: {resource: limits.cpu, divisor: "1"}}}
            {{- range $variable, $value := $env }}
            - {name: {{ toJson $variable }}, value: {{ toString $value | toJson }}}
            {{- end }}
          ports:
            - {name: http-envoy-prom, containerPort: 15090}
          startupProbe:
            httpGet: {path: /healthz/ready, port: 15021}
            periodSeconds: 1
            timeoutSeconds: 3
            failureThreshold: 600
          readinessProbe:
            httpGet: {path: /healthz/ready, port: 15021}
            periodSeconds: 2
            timeoutSeconds: 3
          resources: {{ toJson $resources }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts: {{ include "meshpass.overridden" (list $own.mounts $gateway.volumeMounts "mountPath") }}
      volumes: {{ include "meshpass.overridden" (list $own.volumes $gateway.volumes "name") }}
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector: {matchLabels: {{ toJson $selector }}}
      {{- with $injector.imagePullSecrets }}
      imagePullSecrets:
        {{- range . }}
        - name: {{ toJson . }}
        {{- end }}
      {{- end }}
      {{- range $field, $value := pick $gateway "nodeSelector" "tolerations" "affinity" "priorityClassName" }}
      {{ $field }}: {{ toJson $value }}
      {{- end }}
{{- end }}
