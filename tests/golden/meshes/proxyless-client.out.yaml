# Made by 'make golden' from the input beside it. A part that repeats is written once.
web.shop:
  listeners:
    api: &d80bdb
      api_listener:
        api_listener:
          '@type': envoy.extensions.filters.network.http_connection_manager.v3.HttpConnectionManager
          http_filters:
          - name: envoy.filters.http.fault
            typed_config:
              '@type': envoy.extensions.filters.http.fault.v3.HTTPFault
          - name: envoy.filters.http.router
            typed_config:
              '@type': envoy.extensions.filters.http.router.v3.Router
          rds:
            config_source:
              ads: {}
            route_config_name: outbound|8080||api.shop.svc.cluster.local
    api.shop.svc.cluster.local:8080: *d80bdb
  routes:
    outbound|8080||api.shop.svc.cluster.local:
      virtual_hosts:
      - name: outbound|8080||api.shop.svc.cluster.local
        domains:
        - '*'
        routes:
        - match:
            prefix: /
          route:
            max_stream_duration:
              max_stream_duration: 2s
            retry_policy:
              num_retries: 2
              retry_on: unavailable
            weighted_clusters:
              clusters:
              - name: outbound|8080|v1|api.shop.svc.cluster.local
                weight: 3
              - name: outbound|8080|v2|api.shop.svc.cluster.local
                weight: 1
  clusters:
    BlackHoleCluster:
      eds_cluster_config:
        eds_config:
          ads: {}
        service_name: BlackHoleCluster
      type: EDS
    outbound|8080|v1|api.shop.svc.cluster.local:
      eds_cluster_config:
        eds_config:
          ads: {}
        service_name: outbound|8080|v1|api.shop.svc.cluster.local
      transport_socket: &5bd1db
        name: envoy.transport_sockets.tls
        typed_config:
          '@type': envoy.extensions.transport_sockets.tls.v3.UpstreamTlsContext
          common_tls_context:
            combined_validation_context:
              default_validation_context:
                ca_certificate_provider_instance:
                  certificate_name: ROOTCA
                  instance_name: default
                match_subject_alt_names:
                - exact: spiffe://cluster.local/ns/shop/sa/api
            tls_certificate_provider_instance:
              certificate_name: default
              instance_name: default
      type: EDS
    outbound|8080|v2|api.shop.svc.cluster.local:
      eds_cluster_config:
        eds_config:
          ads: {}
        service_name: outbound|8080|v2|api.shop.svc.cluster.local
      transport_socket: *5bd1db
      type: EDS
    outbound|8080||api.shop.svc.cluster.local:
      eds_cluster_config:
        eds_config:
          ads: {}
        service_name: outbound|8080||api.shop.svc.cluster.local
      transport_socket: *5bd1db
      type: EDS
  endpoints:
    BlackHoleCluster: {}
    outbound|8080|v1|api.shop.svc.cluster.local:
      endpoints:
      - lb_endpoints:
        - endpoint:
            address:
              socket_address:
                address: 10.0.0.1
                port_value: 8080
        load_balancing_weight: 1
        locality:
          sub_zone: /mtls
    outbound|8080|v2|api.shop.svc.cluster.local:
      endpoints:
      - lb_endpoints:
        - endpoint:
            address:
              socket_address:
                address: 10.0.0.2
                port_value: 8080
        load_balancing_weight: 1
        locality:
          sub_zone: /mtls
    outbound|8080||api.shop.svc.cluster.local:
      endpoints:
      - lb_endpoints:
        - endpoint:
            address:
              socket_address:
                address: 10.0.0.1
                port_value: 8080
        - endpoint:
            address:
              socket_address:
                address: 10.0.0.2
                port_value: 8080
        load_balancing_weight: 2
        locality:
          sub_zone: /mtls
