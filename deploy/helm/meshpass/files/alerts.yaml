# docs/guides/monitoring.md says what each means. docs/guides/troubleshooting.md has the next step.
groups:
  - name: meshpass-certificates
    rules:
      # A leaf is renewed with half of its life left, whatever that life is.
      - alert: MeshpassCertificateExpiring
        expr: |
          istio_agent_credential_expiry_seconds{part="leaf"}
            <= 0.2 * clamp_min(max_over_time(istio_agent_credential_expiry_seconds{part="leaf"}[1d]), 0)
        labels: {severity: critical}
        annotations:
          summary: "The certificate of {{ $labels.instance }} is about to expire, or has"
          description: Run `meshpass-agent doctor` beside it.
      # istiod and the agents say what is near its end, as that depends on each certificate's life.
      - alert: MeshpassIssuerExpiring
        expr: |
          max(meshpass_certificates_expiring{kind="issuer"} > 0 or istio_agent_certificates_expiring{kind="issuer"} > 0)
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: An issuer is about to expire, or has
          description: Run `meshpass ca status`, and renew it.
      - alert: MeshpassRootExpiring
        expr: |
          max(meshpass_certificates_expiring{kind="root"} > 0 or istio_agent_certificates_expiring{kind="root"} > 0)
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: A root is about to expire, or has
          description: Run `meshpass ca status`, and then `meshpass ca rotate`.
      - alert: MeshpassGatewayCertificateExpiring
        expr: |
          max(meshpass_certificates_expiring{kind="gateway"} > 0 or istio_agent_certificates_expiring{kind="gateway"} > 0)
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: A gateway's certificate or client CA is about to expire, or has
          description: "`meshpass status` names its Secret or file."
      - alert: MeshpassRenewalFailing
        expr: istio_agent_outage{of="renewal"} == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} cannot get a certificate"
          description: Run `meshpass-agent doctor` beside it.

  - name: meshpass-configuration
    rules:
      - alert: MeshpassConfigurationStale
        expr: istio_agent_outage{of="discovery"} == 1 or on (job, instance) istio_agent_xds_offline == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} is cut off from discovery, and keeps what it last had"
          description: Run `meshpass-agent doctor` beside it.
      - alert: MeshpassConfigurationUnanswered
        expr: meshpass_proxies{state="stale"} > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Proxies of {{ $labels.instance }} that do not answer what it sends: {{ $value }}"
          description: Run `meshpass status`, and look for `wait`.
      - alert: MeshpassConfigurationRejected
        expr: meshpass_proxies{state="rejecting"} > 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "Proxies of {{ $labels.instance }} that reject what it sends: {{ $value }}"
          description: "`meshpass status` gives each reason."
      - alert: MeshpassConfigurationInvalid
        expr: max(meshpass_errors) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Resources that istiod refuses, and faults that it has: {{ $value }}"
          description: "`meshpass status` lists them."
      # The metric has already waited for a minute.
      - alert: MeshpassIstiodStale
        expr: meshpass_stale == 1
        labels: {severity: critical}
        annotations:
          summary: "The istiod {{ $labels.instance }} is stale, as its {{ $labels.duty }} keeps failing"
          description: "`meshpass status` names it, and so does that istiod's log."
      - alert: MeshpassIstiodAbsent
        expr: absent(pilot_info)
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: Prometheus reaches no istiod
          description: Workloads keep what they have until their certificates expire.
