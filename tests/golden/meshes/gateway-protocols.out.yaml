# Made by 'make golden' from the input beside it. A part that repeats is written once.
edge.shop:
  listeners: {}
  clusters:
    BlackHoleCluster:
      type: STATIC
    outbound|80||api.shop.svc.cluster.local:
      alt_stat_name: outbound|80||api.shop.svc.cluster.local;
      circuit_breakers: &4a0e69
        thresholds:
        - max_connections: 4294967295
          max_pending_requests: 4294967295
          max_requests: 4294967295
          max_retries: 4294967295
      common_lb_config:
        healthy_panic_threshold: {}
      connect_timeout: 10s
      lb_policy: CLUSTER_PROVIDED
      metadata:
        filter_metadata:
          meshpass:
            alpn: istio-http/1.1,istio
      type: ORIGINAL_DST
    outbound|81||api.shop.svc.cluster.local:
      alt_stat_name: outbound|81||api.shop.svc.cluster.local;
      circuit_breakers: *4a0e69
      common_lb_config:
        healthy_panic_threshold: {}
      connect_timeout: 10s
      lb_policy: CLUSTER_PROVIDED
      metadata:
        filter_metadata:
          meshpass:
            alpn: istio-http/1.1,istio
      type: ORIGINAL_DST
      typed_extension_protocol_options:
        envoy.extensions.upstreams.http.v3.HttpProtocolOptions:
          '@type': envoy.extensions.upstreams.http.v3.HttpProtocolOptions
          use_downstream_protocol_config:
            http2_protocol_options: {}
            http_protocol_options: {}
    outbound|82||api.shop.svc.cluster.local:
      alt_stat_name: outbound|82||api.shop.svc.cluster.local;
      circuit_breakers: *4a0e69
      common_lb_config:
        healthy_panic_threshold: {}
      connect_timeout: 10s
      lb_policy: CLUSTER_PROVIDED
      metadata:
        filter_metadata:
          meshpass:
            alpn: istio-http/1.1,istio
      type: ORIGINAL_DST
      typed_extension_protocol_options:
        envoy.extensions.upstreams.http.v3.HttpProtocolOptions:
          '@type': envoy.extensions.upstreams.http.v3.HttpProtocolOptions
          explicit_http_config:
            http2_protocol_options: {}
