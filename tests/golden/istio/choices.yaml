# Where Meshpass differs from Istio on purpose. Each key is a row of the table "What proxies are
# sent" in docs/reference/istio-compatibility.md. The patterns are globs, and a value is written as
# "Istio's -> ours".
"`grpc-timeout`":
- {facts: ["*.max_grpc_timeout", "*.grpc_timeout_header_max"], values: ["* -> None"]}
A destination with no port:
- {facts: ["*.cluster"], values: ["outbound|80||till.* -> outbound|8000||till.*"]}
Another namespace's route for a host:
- subjects: ["routing-ownership web.shop dial * host=api*", "gateway-protected-host * host=shop.example"]
An unknown `Host` on a port with no capture:
- subjects: ["* dial * host=*"]
  facts: [1.cluster, 1.timeout, "1.direct_response.*"]
  values: ["PassthroughCluster -> None", "0s -> None", "None -> 502", "None -> The Host header*"]
- {subjects: ["destination-* PassthroughCluster", "routing-* PassthroughCluster", "telemetry-tracing * PassthroughCluster"]}
Another server's `Host` on a gateway's TLS connection:
- subjects:
  - "gateway-https * with sni=[as]*.example host=partner.example"
  - "gateway-https * with sni=*.example host=mesh.internal"
  - "gateway-https * with sni=mesh.internal host=*.example"
A gateway's `ISTIO_MUTUAL` server:
- {subjects: ["gateway-https * sni=mesh.internal"], facts: [tls.peer.prefix], values: ["None -> spiffe://cluster.local/"]}
A plain-text caller's `X-Forwarded-For`:
- {subjects: ["* accept *"], facts: [use_remote_address, preserve_external_request_id], values: ["None -> True"]}
Inbound TCP over mTLS:
- {facts: [tcp.upstream_connect_mode], values: ["None -> ON_DOWNSTREAM_TLS_HANDSHAKE"]}
The mesh's TLS 1.2 ciphers:
- {subjects: ["* accept *"], facts: [tls.cipher_suites], values: ["* AES128-GCM-SHA256 -> None"]}
"`minProtocolVersion` in `meshMTLS` and `tlsDefaults`":
- {subjects: ["* cluster *"], facts: ["*tls.tls_minimum_protocol_version"], values: ["None -> TLSv1_3"]}
The server's name in originated TLS:
- subjects: ["* cluster *.example"]
  facts: [tls.sni, tls.peer.exact, tls.peer.suffix, tls.auto_sni_san_validation]
  values: ["None -> *"]
"`simple: PASSTHROUGH` under `PERMISSIVE`":
- {subjects: ["* cluster outbound|*|direct|*"], facts: ["tls.*"], values: ["None -> *"]}
A revoked identity:
- {subjects: ["policy-revoked * cluster outbound|5432||db.*"], facts: ["10.0.0.3:*"], values: ["* -> None"]}
The default `dnsRefreshRate`:
- {facts: [dns_refresh_rate], values: ["60s -> None"]}
"`defaultEndpoint: :PORT`":
- {subjects: ["sidecar-uncaptured * cluster inbound|9090||"]}
A collector that the Sidecar does not import:
- {subjects: ["telemetry-tracing * cluster outbound|4317||otel.*"]}
A claim that is matched with `{}`:
- {subjects: ["gateway-jwt *"], facts: ["2.match.dynamic_metadata.2.value.*"]}
gRPC-Web on a port that several hosts share:
- {subjects: ["routing-grpc-web * dial *"], facts: ["*grpc_web*"]}
A proxy's own `proxyHeaders`:
- {subjects: ["sidecar-settings *"], facts: [generate_request_id, server_name, "*.append_x_forwarded_host"]}
"`preserveHttp1HeaderCase`":
- {subjects: ["sidecar-settings api.shop cluster *"], facts: ["explicit_http_config.*"]}
