{{- $name := include "meshpass.istiod" . }}
{{- $autoscaling := .Values.autoscaling | default dict }}
{{- $metadata := (include "meshpass.metadata" (list . $name) | fromYaml).metadata }}

{{- /* RBAC and the selectors depend on these, so values may not replace them. */}}
{{- $env := dict
  "REVISION" (include "meshpass.revision" .)
  "INJECTION_WEBHOOK_CONFIG_NAME" (include "meshpass.injector" .)
  "VALIDATION_WEBHOOK_CONFIG_NAME" (include "meshpass.validator" .)
  "PILOT_ENABLE_GATEWAY_API" (include "meshpass.hasGatewayApi" . | default "false")
  "PILOT_CA_CERT_CONFIGMAP" (include "meshpass.rootMap" .)
  "PILOT_CRL_CONFIGMAP" (include "meshpass.crlMap" .) }}
{{- /* After `helm upgrade --reuse-values` from 0.1.0, these two groups of values are absent. */}}
{{- $issuer := (.Values.oidc).issuer }}
{{- $hasBundle := (.Values.bundleEndpoint).enabled }}
{{- $bundleSecret := and $hasBundle .Values.bundleEndpoint.tlsSecret }}
{{- $issuerHost := "" }}
{{- with $issuer }}
{{- $_ := set $env "MESHPASS_JWT_ISSUER" . }}
{{- $issuerHost = (urlParse .).hostname }}
{{- end }}
{{- range $key, $value := .Values.env }}
{{- if or (hasKey $env $key) (has $key (list "POD_NAME" "POD_NAMESPACE")) }}
{{- fail (printf "env.%s is set by the chart: leave it out" $key) }}
{{- end }}
{{- $_ := set $env $key $value }}
{{- end }}
{{- $hosts := list (printf "%s.%s.svc" $name .Release.Namespace) .Values.machines.host $issuerHost $env.ISTIOD_CUSTOM_HOST }}
{{- $_ := set $env "ISTIOD_CUSTOM_HOST" (compact $hosts | join ",") }}

{{- /* With sidecar.istio.io/inject, no webhook is asked about istiod's own pods, so they start while none answers. */}}
{{- $labels := merge (dict "sidecar.istio.io/inject" "false")
  (include "meshpass.selector" . | fromYaml) (include "meshpass.labels" . | fromYaml) }}
{{- range $key, $value := .Values.podLabels }}
{{- if or (hasKey $labels $key) (eq $key "istio") }}
{{- fail (printf "podLabels.%s decides what selects istiod's pods: leave it out" $key) }}
{{- end }}
{{- $_ := set $labels $key $value }}
{{- end }}

{{- /* The trust domain is the one mesh setting that needs a restart, which this annotation causes. */}}
{{- $annotations := dict
  "meshpass.io/trust-domain" (dig "trustDomain" "cluster.local" (.Values.meshConfig | default dict))
  "prometheus.io/scrape" "true"
  "prometheus.io/port" "15014" -}}

apiVersion: apps/v1
kind: Deployment
metadata: {{ include "meshpass.deploymentMetadata" (list $metadata $autoscaling) }}
spec:
  {{- include "meshpass.replicas" (list .Release.Namespace $name .Values.replicas $autoscaling) | nindent 2 }}
  strategy:
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  selector:
    matchLabels:
      {{- include "meshpass.selector" . | nindent 6 }}
  template:
    metadata:
      labels: {{ toJson $labels }}
      annotations: {{ mergeOverwrite $annotations (.Values.podAnnotations | default dict) | toJson }}
    spec:
      serviceAccountName: {{ $name }}
      enableServiceLinks: false
      terminationGracePeriodSeconds: 30
      securityContext:
        runAsNonRoot: true
        {{- if include "meshpass.isOpenShift" . }}
        runAsGroup: 0  # owns the Secrets' files, where no fsGroup is assigned
        {{- else }}
        runAsUser: 65532
        runAsGroup: 65532
        fsGroup: 65532
        {{- end }}
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: discovery
          image: {{ include "meshpass.image" (list . "istiod") | toJson }}
          imagePullPolicy: {{ .Values.imagePullPolicy }}
          args:
            - discovery
            - --secureGRPCAddr=:15012
            - --httpsAddr=:{{ include "meshpass.webhookPort" . }}
            - --monitoringAddr=:15014
            - --httpAddr=:8080
            {{- if $issuer }}
            - --oidcAddr=:8444
            {{- end }}
            {{- if $hasBundle }}
            - --bundleEndpointAddr=:8443
            {{- end }}
            {{- if $bundleSecret }}
            - --bundleEndpointCertFile=/etc/bundle-endpoint/tls.crt
            - --bundleEndpointKeyFile=/etc/bundle-endpoint/tls.key
            {{- end }}
            - --shutdownDuration=20s
            - --keepaliveMaxServerConnectionAge=30m
            - {{ print "--domain=" .Values.clusterDomain | toJson }}
            - {{ print "--log_output_level=" .Values.logLevel | toJson }}
            {{- /* The kubelet would expand $(NAME), here and in env. */}}
            {{- range .Values.extraArgs }}
            - {{ replace "$" "$$" . | toJson }}
            {{- end }}
          env:
            - {name: POD_NAME, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
            - {name: POD_NAMESPACE, valueFrom: {fieldRef: {fieldPath: metadata.namespace}}}
            {{- range $key, $value := $env }}
            - {name: {{ toJson $key }}, value: {{ replace "$" "$$" $value | toJson }}}
            {{- end }}
          ports:
            - {name: tls-xds, containerPort: 15012}
            - {name: https-webhooks, containerPort: {{ include "meshpass.webhookPort" . }}}
            - {name: http-monitoring, containerPort: 15014}
            - {name: http-probes, containerPort: 8080}
            {{- if $issuer }}
            - {name: tls-oidc, containerPort: 8444}
            {{- end }}
            {{- if $hasBundle }}
            - {name: tls-bundle, containerPort: 8443}
            {{- end }}
          # /ready may fail for as long as the API server is away, and a restart would not help.
          startupProbe:
            httpGet: {path: /version, port: 8080}
            periodSeconds: 1
            timeoutSeconds: 5
            failureThreshold: 120
          livenessProbe:
            httpGet: {path: /version, port: 8080}
            periodSeconds: 10
            timeoutSeconds: 10
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /ready, port: 8080}
            periodSeconds: 2
            timeoutSeconds: 5
          resources: {{ .Values.resources | default dict | toJson }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: tmp, mountPath: /tmp}
            - {name: cacerts, mountPath: /etc/cacerts, readOnly: true}
            {{- if $bundleSecret }}
            - {name: bundle-endpoint, mountPath: /etc/bundle-endpoint, readOnly: true}
            {{- end }}
            {{- range .Values.volumeMounts }}
            - {{ toJson . }}
            {{- end }}
      volumes:
        - {name: tmp, emptyDir: {medium: Memory, sizeLimit: 16Mi}}
        - {name: cacerts, secret: {secretName: cacerts, optional: true, defaultMode: 288}}  # 0440
        {{- with $bundleSecret }}
        - {name: bundle-endpoint, secret: {secretName: {{ toJson . }}, defaultMode: 288}}
        {{- end }}
        {{- range .Values.volumes }}
        - {{ toJson . }}
        {{- end }}
      topologySpreadConstraints:
        {{- range list "kubernetes.io/hostname" "topology.kubernetes.io/zone" }}
        - topologyKey: {{ . }}
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              {{- include "meshpass.selector" $ | nindent 14 }}
        {{- end }}
      {{- with .Values.imagePullSecrets }}
      imagePullSecrets:
        {{- range . }}
        - name: {{ toJson . }}
        {{- end }}
      {{- end }}
      {{- range $field, $value := pick .Values "nodeSelector" "tolerations" "affinity" "priorityClassName" }}
      {{- with $value }}
      {{ $field }}: {{ toJson . }}
      {{- end }}
      {{- end }}
{{- include "meshpass.autoscaler" (list "" $metadata (.Values.resources | default dict) $autoscaling) }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
{{ include "meshpass.metadata" (list . $name) }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      {{- include "meshpass.selector" . | nindent 6 }}
