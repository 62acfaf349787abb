# Made by 'make golden' from the input beside it. A part that repeats is written once.
api.shop:
  listeners:
    xds.istio.io/grpc/lds/inbound/0.0.0.0:8080:
      address:
        socket_address:
          address: 0.0.0.0
          port_value: 8080
      filter_chains:
      - name: inbound
        filters:
        - name: envoy.filters.network.http_connection_manager
          typed_config:
            '@type': envoy.extensions.filters.network.http_connection_manager.v3.HttpConnectionManager
            http_filters:
            - name: deny
              typed_config: &976cf1
                '@type': envoy.extensions.filters.http.rbac.v3.RBAC
                rules:
                  action: DENY
                  policies:
                    callers:
                      permissions:
                      - any: true
                      principals:
                      - any: true
            - name: allow
              typed_config: *976cf1
            - name: envoy.filters.http.rbac
              typed_config:
                '@type': envoy.extensions.filters.http.rbac.v3.RBAC
                rules:
                  policies:
                    callers:
                      permissions:
                      - any: true
                      principals:
                      - authenticated:
                          principal_name:
                            prefix: spiffe://cluster.local/
            - name: envoy.filters.http.router
              typed_config:
                '@type': envoy.extensions.filters.http.router.v3.Router
            rds:
              config_source:
                ads: {}
              route_config_name: inbound
        transport_socket:
          name: envoy.transport_sockets.tls
          typed_config:
            '@type': envoy.extensions.transport_sockets.tls.v3.DownstreamTlsContext
            common_tls_context:
              combined_validation_context:
                default_validation_context:
                  ca_certificate_provider_instance:
                    certificate_name: ROOTCA
                    instance_name: default
              tls_certificate_provider_instance:
                certificate_name: default
                instance_name: default
            require_client_certificate: true
  routes:
    inbound:
      virtual_hosts:
      - name: inbound
        domains:
        - '*'
        routes:
        - match:
            prefix: ''
          non_forwarding_action: {}
          typed_per_filter_config:
            allow:
              '@type': envoy.extensions.filters.http.rbac.v3.RBACPerRoute
              rbac:
                rules:
                  policies:
                    ns[shop]-policy[callers]-rule[0]:
                      permissions:
                      - url_path:
                          path:
                            prefix: /shop.Api/
                      principals:
                      - authenticated:
                          principal_name:
                            safe_regex:
                              regex: spiffe://.+/ns/shop/(.+/)?sa/web(/.+)?
            deny:
              '@type': envoy.extensions.filters.http.rbac.v3.RBACPerRoute
              rbac: {}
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
      transport_socket:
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
