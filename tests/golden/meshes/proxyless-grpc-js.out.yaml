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
            - name: envoy.filters.http.router
              typed_config:
                '@type': envoy.extensions.filters.http.router.v3.Router
            rds:
              config_source:
                ads: {}
              route_config_name: inbound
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
  clusters: &38cb62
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
    outbound|8080||db.shop.svc.cluster.local:
      eds_cluster_config:
        eds_config:
          ads: {}
        service_name: outbound|8080||db.shop.svc.cluster.local
      type: EDS
  endpoints: &2324f2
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
    outbound|8080||db.shop.svc.cluster.local:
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
db.shop:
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
            - name: envoy.filters.http.rbac
              is_optional: true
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
  clusters: *38cb62
  endpoints: *2324f2
