# Made by 'make golden' from the input beside it. A part that repeats is written once.
web.shop:
  listeners:
    api:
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
  routes:
    outbound|8080||api.shop.svc.cluster.local:
      virtual_hosts:
      - name: api.shop.svc.cluster.local:8080
        domains:
        - api.shop.svc.cluster.local:8080
        - api.shop.svc.cluster.local.:8080
        - api.shop.svc:8080
        - api.shop.svc.cluster.local
        - api.shop.svc.cluster.local.
        - api.shop.svc
        routes:
        - match:
            prefix: ''
          route:
            cluster: BlackHoleCluster
      - name: api:8080
        domains:
        - api:8080
        - api
        routes:
        - match:
            prefix: /
          name: short
          route: &19380e
            cluster: outbound|8080||api.shop.svc.cluster.local
            max_stream_duration:
              max_stream_duration: 0s
            retry_policy:
              num_retries: 2
              retry_on: connect-failure,refused-stream,unavailable,cancelled,retriable-status-codes
        - &b8da49
          match:
            headers:
            - name: lane
              string_match:
                exact: a
            prefix: /
          name: not-short
          route:
            cluster: BlackHoleCluster
      - name: api.shop:8080
        domains:
        - api.shop:8080
        - 10.96.0.1:8080
        - api.shop
        - 10.96.0.1
        routes:
        - *b8da49
      - name: alias.example
        domains:
        - alias.example
        routes:
        - match:
            prefix: /
          name: alias
          route:
            cluster: BlackHoleCluster
        - *b8da49
      - name: outbound|8080||api.shop.svc.cluster.local
        domains:
        - '*'
        routes:
        - match:
            headers:
            - name: :authority
              string_match:
                safe_regex:
                  regex: api(:8080)?
            prefix: /
          name: short
          route: *19380e
        - match:
            headers:
            - name: :authority
              string_match:
                exact: alias.example
            prefix: /
          name: alias
          route:
            cluster: BlackHoleCluster
        - match:
            headers:
            - name: lane
              string_match:
                exact: a
            - name: :authority
              invert_match: true
              string_match:
                prefix: api.shop.svc
              treat_missing_header_as_empty: true
            prefix: /
          name: not-short
          route:
            cluster: BlackHoleCluster
  clusters:
    BlackHoleCluster:
      eds_cluster_config:
        eds_config:
          ads: {}
        service_name: BlackHoleCluster
      type: EDS
    outbound|8080||api.shop.svc.cluster.local:
      eds_cluster_config:
        eds_config:
          ads: {}
        service_name: outbound|8080||api.shop.svc.cluster.local
      type: EDS
  endpoints:
    BlackHoleCluster: {}
    outbound|8080||api.shop.svc.cluster.local:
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
