# Made by 'make golden' from the input beside it. A part that repeats is written once.
web.shop:
  listeners:
    api.shop.svc.cluster.local:80:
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
            route_config_name: outbound|80||api.shop.svc.cluster.local
  routes:
    outbound|80||api.shop.svc.cluster.local:
      virtual_hosts:
      - name: outbound|80||api.shop.svc.cluster.local
        domains:
        - '*'
        routes:
        - match:
            dynamic_metadata:
            - filter: envoy.filters.http.jwt_authn
              invert: true
              path:
              - key: payload
              - key: group
              value:
                or_match:
                  value_matchers:
                  - string_match:
                      exact: admins
                  - list_match:
                      one_of:
                        string_match:
                          exact: admins
            prefix: /
          name: others
          route:
            cluster: outbound|80||api.shop.svc.cluster.local
            max_stream_duration:
              max_stream_duration: 0s
            retry_policy:
              num_retries: 2
              retry_on: connect-failure,refused-stream,unavailable,cancelled,retriable-status-codes
  clusters:
    BlackHoleCluster:
      eds_cluster_config:
        eds_config:
          ads: {}
        service_name: BlackHoleCluster
      type: EDS
    outbound|80||api.shop.svc.cluster.local:
      eds_cluster_config:
        eds_config:
          ads: {}
        service_name: outbound|80||api.shop.svc.cluster.local
      type: EDS
  endpoints:
    BlackHoleCluster: {}
    outbound|80||api.shop.svc.cluster.local: {}
