# The shapes that Istio's tasks and reference give their filters. The test fills in the ports.
apiVersion: networking.istio.io/v1alpha3
kind: EnvoyFilter
metadata: {name: global-limit, namespace: istio-system}
spec:
  workloadSelector:
    labels: {app: edge}
  configPatches:
  - applyTo: HTTP_FILTER
    match:
      context: GATEWAY
      listener:
        filterChain:
          filter:
            name: envoy.filters.network.http_connection_manager
            subFilter: {name: envoy.filters.http.router}
    patch:
      operation: INSERT_BEFORE
      value:
        name: envoy.filters.http.ratelimit
        typed_config:
          "@type": type.googleapis.com/envoy.extensions.filters.http.ratelimit.v3.RateLimit
          domain: shop
          failure_mode_deny: true
          timeout: 10s
          rate_limit_service:
            transport_api_version: V3
            grpc_service:
              envoy_grpc:
                cluster_name: outbound|8081||limits.shop.mesh
                authority: limits.shop.mesh
  - applyTo: VIRTUAL_HOST
    match:
      context: GATEWAY
      routeConfiguration:
        vhost:
          name: ""
          route: {action: ANY}
    patch:
      operation: MERGE
      value:
        rate_limits:
        - actions:
          - request_headers: {header_name: ":path", descriptor_key: PATH}
  - applyTo: HTTP_ROUTE
    match:
      context: GATEWAY
      routeConfiguration:
        vhost:
          name: shop.example:$open_port
          route: {name: items}
    patch:
      operation: MERGE
      value:
        route:
          rate_limits:
          - actions:
            - header_value_match:
                descriptor_key: PATH
                descriptor_value: items
                headers:
                - name: ":path"
                  safe_regex_match: {google_re2: {}, regex: "/items/[0-9]+"}
---
apiVersion: networking.istio.io/v1alpha3
kind: EnvoyFilter
metadata: {name: local-limit, namespace: istio-system}
spec:
  workloadSelector:
    labels: {app: api}
  configPatches:
  - applyTo: HTTP_FILTER
    match:
      context: SIDECAR_INBOUND
      listener:
        filterChain:
          filter: {name: envoy.filters.network.http_connection_manager}
    patch:
      operation: INSERT_BEFORE
      value:
        name: envoy.filters.http.local_ratelimit
        typed_config:
          "@type": type.googleapis.com/udpa.type.v1.TypedStruct
          type_url: type.googleapis.com/envoy.extensions.filters.http.local_ratelimit.v3.LocalRateLimit
          value: {stat_prefix: limits}
  - applyTo: HTTP_ROUTE
    match:
      context: SIDECAR_INBOUND
      routeConfiguration:
        vhost:
          name: inbound|http|$ingress
          route: {action: ANY}
    patch:
      operation: MERGE
      value:
        route:
          rate_limits:
          - actions:
            - request_headers: {header_name: ":path", descriptor_key: path}
        typed_per_filter_config:
          envoy.filters.http.local_ratelimit:
            "@type": type.googleapis.com/udpa.type.v1.TypedStruct
            type_url: type.googleapis.com/envoy.extensions.filters.http.local_ratelimit.v3.LocalRateLimit
            value:
              stat_prefix: limits
              token_bucket: {max_tokens: 100000, tokens_per_fill: 1, fill_interval: 3600s}
              descriptors:
              - entries: [{key: path, value: /scarce}]
                token_bucket: {max_tokens: 2, tokens_per_fill: 1, fill_interval: 3600s}
              filter_enabled:
                runtime_key: limits_enabled
                default_value: {numerator: 100, denominator: HUNDRED}
              filter_enforced:
                runtime_key: limits_enforced
                default_value: {numerator: 100, denominator: HUNDRED}
              response_headers_to_add:
              - append: false
                header: {key: x-local-rate-limit, value: "true"}
---
apiVersion: networking.istio.io/v1alpha3
kind: EnvoyFilter
metadata: {name: lua, namespace: shop}
spec:
  workloadSelector:
    labels: {app: api}
  configPatches:
  - applyTo: HTTP_FILTER
    match:
      context: SIDECAR_INBOUND
      listener:
        portNumber: $ingress
        filterChain:
          filter:
            name: envoy.filters.network.http_connection_manager
            subFilter: {name: envoy.filters.http.router}
    patch:
      operation: INSERT_BEFORE
      value:
        name: envoy.filters.http.lua
        typed_config:
          "@type": type.googleapis.com/envoy.extensions.filters.http.lua.v3.Lua
          defaultSourceCode:
            inlineString: |
              function envoy_on_request(handle)
                if handle:headers():get(":path") == "/ask" then
                  local call = {[":method"] = "GET", [":path"] = "/quote", [":authority"] = "quotes"}
                  local _, body = handle:httpCall("quotes", call, "", 5000)
                  handle:respond({[":status"] = "202"}, body)
                end
              end
              function envoy_on_response(handle)
                handle:headers():add("x-lua", "server")
              end
  - applyTo: CLUSTER
    match: {context: SIDECAR_OUTBOUND}
    patch:
      operation: ADD
      value:
        name: quotes
        type: STATIC
        connect_timeout: 5s
        load_assignment:
          cluster_name: quotes
          endpoints:
          - lb_endpoints:
            - endpoint:
                address:
                  socket_address: {protocol: TCP, address: 127.0.0.5, port_value: $login_app}
---
apiVersion: networking.istio.io/v1alpha3
kind: EnvoyFilter
metadata: {name: outbound-lua, namespace: shop}
spec:
  workloadSelector:
    labels: {app: web}
  configPatches:
  - applyTo: HTTP_FILTER
    match:
      context: SIDECAR_OUTBOUND
      listener:
        filterChain:
          filter:
            name: envoy.filters.network.http_connection_manager
            subFilter: {name: envoy.filters.http.router}
    patch:
      operation: INSERT_BEFORE
      value:
        name: envoy.lua
        typed_config:
          "@type": type.googleapis.com/envoy.extensions.filters.http.lua.v3.Lua
          inlineCode: |
            function envoy_on_request(handle)
              handle:headers():replace("x-user", "web")
            end
---
apiVersion: networking.istio.io/v1alpha3
kind: EnvoyFilter
metadata: {name: login, namespace: shop}
spec:
  workloadSelector:
    labels: {app: edge}
  configPatches:
  - applyTo: HTTP_FILTER
    match:
      context: GATEWAY
      listener:
        portNumber: $login_port
        filterChain:
          filter:
            name: envoy.filters.network.http_connection_manager
            subFilter: {name: envoy.filters.http.router}
    patch:
      operation: INSERT_BEFORE
      value:
        name: envoy.filters.http.ext_authz
        typed_config:
          "@type": type.googleapis.com/envoy.extensions.filters.http.ext_authz.v3.ExtAuthz
          transport_api_version: V3
          http_service:
            server_uri:
              uri: http://login.shop.mesh:4180
              cluster: outbound|4180||login.shop.mesh
              timeout: 10s
            authorization_request:
              allowed_headers: {patterns: [{exact: cookie}]}
            authorization_response:
              allowed_upstream_headers: {patterns: [{exact: x-user}]}
  - applyTo: HTTP_ROUTE
    match:
      context: GATEWAY
      routeConfiguration:
        portNumber: $login_port
        vhost:
          route: {name: sign-in}
    patch:
      operation: MERGE
      value:
        typed_per_filter_config:
          envoy.filters.http.ext_authz:
            "@type": type.googleapis.com/envoy.extensions.filters.http.ext_authz.v3.ExtAuthzPerRoute
            disabled: true
