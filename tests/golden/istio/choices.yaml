# Where Meshpass differs from Istio on purpose. Each key is a row of the table "What proxies are
# sent" in docs/reference/istio-compatibility.md. The patterns are globs, and a value is written as
# "Istio's -> ours". A subject is the mesh, the proxy, the place and the case.
"`grpc-timeout`":
- {facts: ["*.max_grpc_timeout", "*.grpc_timeout_header_max"], values: ["* -> None"]}
A destination with no port:
- {facts: ["*.cluster"], values: ["outbound|80||till.* -> outbound|8000||till.*"]}
Another namespace's route for a host:
- subjects: ["routing-ownership web.shop * host=api*", "gateway-protected-host * host=shop.example"]
  values: ["418 -> None", "None -> outbound|80||api.*", "/login -> /", "None -> True", "None -> 0s"]
- {subjects: ["gateway-protected-host * host=shop.example"], facts: ["2.*"], values: ["* -> None"]}
An unknown `Host` on a port with no capture:
- subjects: ["* (uncaptured) dial * host=*"]
  facts: [1.cluster, 1.timeout, "1.direct_response.*"]
  values: ["PassthroughCluster -> None", "0s -> None", "None -> 502", "None -> The Host header*"]
- {subjects: ["* (uncaptured) cluster PassthroughCluster"], values: ["* -> None", "None -> True"]}
The body of a 502 for an unknown `Host`:
- {subjects: ["sidecar-registry-only *"], facts: ["1.direct_response.body.*"], values: ["None -> The Host header*"]}
Another server's `Host` on a gateway's TLS connection:
- subjects:
  - "gateway-https * with sni=[as]*.example host=partner.example"
  - "gateway-https * with sni=*.example host=mesh.internal"
  - "gateway-https * with sni=mesh.internal host=*.example"
  - "gateway-unknown-parts * with sni=other.example host=shop.example"
  - "gateway-unknown-parts * with sni=shop.example host=other.example"
  values: ["None -> 421", "None -> /", "* -> None"]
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
- {subjects: ["policy-revoked * accept *"], facts: [enforced.DENY.-revoked-0], values: ["None -> True"]}
The default `dnsRefreshRate`:
- {facts: [dns_refresh_rate], values: ["60s -> None"]}
"`defaultEndpoint: :PORT`":
- subjects: ["sidecar-uncaptured * cluster inbound|9090||"]
  facts: ["10.0.0.1:9000", type, lb_policy, "upstream_bind_config.*"]
  values: ["None -> 100% *", "ORIGINAL_DST -> STATIC", "* -> None"]
A collector that the Sidecar does not import:
- {subjects: ["telemetry-tracing * cluster outbound|4317||otel.*"], values: ["None -> *", "True -> None"]}
A claim that is matched with `{}`:
- {subjects: ["gateway-jwt *"], facts: ["2.match.dynamic_metadata.2.value.*"], values: ["True -> None", "None -> True"]}
gRPC-Web on a port that several hosts share:
- {subjects: ["routing-grpc-web * dial *"], facts: ["*grpc_web*"], values: ["True -> None", "None -> True"]}
A proxy's own `proxyHeaders`:
- subjects: ["sidecar-settings *"]
  facts: [generate_request_id, server_name, "*.append_x_forwarded_host"]
  values: ["None -> *", "istio-envoy -> shop"]
"`preserveHttp1HeaderCase`":
- {subjects: ["sidecar-settings api.shop cluster *"], facts: ["explicit_http_config.*"], values: ["None -> *", "Preserve* -> None"]}
A `credentialName` in a rule that does not select the sidecar:
- {subjects: ["destination-credentials web.shop * cluster *|pay.example"], values: ["* -> None", "None -> unset", "STRICT_DNS -> STATIC"]}
An unknown cipher suite or header variable:
- {subjects: ["gateway-unknown-parts *"], facts: [tls.cipher_suites], values: ["RC4 * -> ECDHE-RSA-AES128-GCM-SHA256"]}
- {subjects: ["gateway-unknown-parts *"], facts: ["1.request_headers_to_add.*"], values: ["* -> None"]}
- {subjects: ["gateway-unknown-parts *"], facts: [1.request_headers_to_remove], values: ["None -> x-two-fallbacks x-unknown"]}
A host with a final dot:
# Under Istio, this mesh's Sidecar imports one host in all. every-address compares the other features.
- {subjects: ["service-addresses * dial *", "service-addresses * cluster outbound|*", "service-addresses * resolve *"], values: ["None -> *", "* -> None"]}
TCP entries that share a port and have no address, with no DNS capture:
- {subjects: ["every-address old.shop dial *:5432 *"], facts: [closed, tcp.cluster], values: ["None -> True", "outbound|5432||one.example -> None"]}
- {subjects: ["service-addresses old.shop dial *:5432 *"], facts: [tcp.cluster], values: ["*|one.example. -> PassthroughCluster"]}
An endpoint that is not ready:
- {values: ["None -> unhealthy"]}
A WorkloadEntry that a headless Service selects:
- {subjects: ["sidecar-headless-dns * dial 10.0.0.3:5432 *"], facts: [tcp.cluster], values: ["PassthroughCluster -> outbound|5432||db.*"]}
- {subjects: ["sidecar-headless-dns * cluster *|db.*"], facts: ["tls.*"], values: ["None -> *"]}
- {subjects: ["sidecar-headless-dns * resolve db.*"], values: ["None -> *", "True -> None"]}
A Pod's own address in a headless Service:
- subjects: ["every-headless db-0.shop dial 10.0.0.1:*"]
  values: ["PassthroughCluster -> outbound|*||db.*", "None -> outbound|9000||db.*", "None -> /", "None -> 0s", "None -> True", "True -> None"]
- {subjects: ["every-headless db-0.shop dial 10.0.0.1:9000 *"], facts: [tcp.cluster], values: ["PassthroughCluster -> None"]}
A gateway's calls to a headless Service where only some Pods have sidecars:
- {subjects: ["every-headless edge.shop cluster *|mixed.*"], facts: ["10.0.1.1:5432.tls.*"], values: ["None -> *"]}
An ExternalName for a service in the mesh, with DNS capture:
- {subjects: ["sidecar-headless-dns * resolve old-api.*"], values: ["None -> *", "True -> None"]}
A token on a request whose path does not start with `/`:
- {facts: [jwt.rules.match.prefix], values: ["/ -> "]}
An HTTP provider's `CUSTOM` policy on a TCP port:
- {subjects: ["every-policy api.shop accept *"], facts: [evaluated.DENY.shop-ask-api-0], values: ["None -> True"]}
An `AUDIT` policy:
- {subjects: ["policy-allow-deny * accept *"], facts: [evaluated.ALLOW, evaluated.ALLOW.shop-audit-0], values: ["None -> True"]}
The query string in default logs and in spans:
- {subjects: ["* log on *"], facts: [word.3, json_format.path], values: ["%REQ(X-ENVOY-ORIGINAL-PATH?:PATH)% -> %PATH(NQ)%"]}
- {facts: [tracing.tag.http.url.value, tracing.tag.grpc.path.value], values: ["None -> *request.url_path*"]}
- {facts: [tracing.max_path_tag_length], values: ["* -> 0"]}
A header that is not UTF-8, in a span:
- {facts: ["tracing.tag.*.value"], values: ["None -> %CEL(*not-utf-8*"]}
- {facts: ["tracing.tag.tenant.request_header.*"], values: ["* -> None"]}
- {subjects: ["*telemetry* *"], facts: ["*early_header_mutation_extensions*"], values: ["None -> *"]}
A span's name:
- {facts: [tracing.operation, tracing.upstream_operation], values: ["None -> %REQ(:METHOD)% %REQ(:AUTHORITY)%"]}
The tags `istio.cluster_id` and `istio.mesh_id`:
- {facts: ["tracing.tag.istio.cluster_id.*", "tracing.tag.istio.mesh_id.*"], values: ["* -> None"]}
A gRPC collector with no `timeout`:
- {facts: [tracing.provider.grpc_service.timeout], values: ["None -> 10s"]}
A proxyless client's target with no port:
- {subjects: ["proxyless-* listener api"], values: ["False -> None", "None -> True"]}
- {subjects: ["proxyless-* call api", "proxyless-pseudo-headers * cluster *"], values: ["None -> *", "True -> None"]}
A proxyless client's match on `method` or a claim:
- {subjects: ["every-proxyless * call api*"], facts: ["3.match.headers.*"], values: ["* -> None", "None -> lane", "None -> b"]}
- {subjects: ["proxyless-claims * call *"], facts: ["2.*"], values: ["* -> None"]}
- {subjects: ["proxyless-claims * call *"], facts: [1.match.dynamic_metadata.invert], values: ["None -> True"]}
A proxyless client's `LEAST_REQUEST`:
- {subjects: ["every-proxyless * cluster *|least|*"], facts: [lb_policy, "load_balancing_policy.*"], values: ["LEAST_REQUEST -> None", "None -> *"]}
A proxyless client's call to a `STRICT` namespace:
- {subjects: ["proxyless-client * cluster *"], facts: ["tls.*"], values: ["None -> *"]}
A proxyless server's mTLS:
- {subjects: ["* serve *"], facts: [enforced.ALLOW, enforced.ALLOW.callers], values: ["None -> True"]}
A grpc-js server under a policy:
- {subjects: ["proxyless-grpc-js db.shop serve *"], facts: [serves, enforced.ALLOW.shop-db-0], values: ["True -> False", "True -> None"]}
