import datetime

from google.protobuf import any_pb2 as _any_pb2
from google.protobuf import duration_pb2 as _duration_pb2
from google.protobuf import wrappers_pb2 as _wrappers_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from collections.abc import Iterable as _Iterable, Mapping as _Mapping
from typing import ClassVar as _ClassVar, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class RouteConfiguration(_message.Message):
    __slots__ = ("name", "virtual_hosts", "vhds", "max_direct_response_body_size_bytes", "ignore_port_in_host_matching", "typed_per_filter_config")
    class Vhds(_message.Message):
        __slots__ = ("config_source",)
        CONFIG_SOURCE_FIELD_NUMBER: _ClassVar[int]
        config_source: RouteConfiguration.ConfigSource
        def __init__(self, config_source: _Optional[_Union[RouteConfiguration.ConfigSource, _Mapping]] = ...) -> None: ...
    class ConfigSource(_message.Message):
        __slots__ = ("ads", "initial_fetch_timeout")
        class AggregatedConfigSource(_message.Message):
            __slots__ = ()
            def __init__(self) -> None: ...
        ADS_FIELD_NUMBER: _ClassVar[int]
        INITIAL_FETCH_TIMEOUT_FIELD_NUMBER: _ClassVar[int]
        ads: RouteConfiguration.ConfigSource.AggregatedConfigSource
        initial_fetch_timeout: _duration_pb2.Duration
        def __init__(self, ads: _Optional[_Union[RouteConfiguration.ConfigSource.AggregatedConfigSource, _Mapping]] = ..., initial_fetch_timeout: _Optional[_Union[datetime.timedelta, _duration_pb2.Duration, _Mapping]] = ...) -> None: ...
    class TypedPerFilterConfigEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: _any_pb2.Any
        def __init__(self, key: _Optional[str] = ..., value: _Optional[_Union[_any_pb2.Any, _Mapping]] = ...) -> None: ...
    NAME_FIELD_NUMBER: _ClassVar[int]
    VIRTUAL_HOSTS_FIELD_NUMBER: _ClassVar[int]
    VHDS_FIELD_NUMBER: _ClassVar[int]
    MAX_DIRECT_RESPONSE_BODY_SIZE_BYTES_FIELD_NUMBER: _ClassVar[int]
    IGNORE_PORT_IN_HOST_MATCHING_FIELD_NUMBER: _ClassVar[int]
    TYPED_PER_FILTER_CONFIG_FIELD_NUMBER: _ClassVar[int]
    name: str
    virtual_hosts: _containers.RepeatedCompositeFieldContainer[VirtualHost]
    vhds: RouteConfiguration.Vhds
    max_direct_response_body_size_bytes: _wrappers_pb2.UInt32Value
    ignore_port_in_host_matching: bool
    typed_per_filter_config: _containers.MessageMap[str, _any_pb2.Any]
    def __init__(self, name: _Optional[str] = ..., virtual_hosts: _Optional[_Iterable[_Union[VirtualHost, _Mapping]]] = ..., vhds: _Optional[_Union[RouteConfiguration.Vhds, _Mapping]] = ..., max_direct_response_body_size_bytes: _Optional[_Union[_wrappers_pb2.UInt32Value, _Mapping]] = ..., ignore_port_in_host_matching: _Optional[bool] = ..., typed_per_filter_config: _Optional[_Mapping[str, _any_pb2.Any]] = ...) -> None: ...

class VirtualHost(_message.Message):
    __slots__ = ("name", "domains", "routes", "typed_per_filter_config")
    class TypedPerFilterConfigEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: _any_pb2.Any
        def __init__(self, key: _Optional[str] = ..., value: _Optional[_Union[_any_pb2.Any, _Mapping]] = ...) -> None: ...
    NAME_FIELD_NUMBER: _ClassVar[int]
    DOMAINS_FIELD_NUMBER: _ClassVar[int]
    ROUTES_FIELD_NUMBER: _ClassVar[int]
    TYPED_PER_FILTER_CONFIG_FIELD_NUMBER: _ClassVar[int]
    name: str
    domains: _containers.RepeatedScalarFieldContainer[str]
    routes: _containers.RepeatedCompositeFieldContainer[Route]
    typed_per_filter_config: _containers.MessageMap[str, _any_pb2.Any]
    def __init__(self, name: _Optional[str] = ..., domains: _Optional[_Iterable[str]] = ..., routes: _Optional[_Iterable[_Union[Route, _Mapping]]] = ..., typed_per_filter_config: _Optional[_Mapping[str, _any_pb2.Any]] = ...) -> None: ...

class Route(_message.Message):
    __slots__ = ("route",)
    class RouteAction(_message.Message):
        __slots__ = ("cluster", "weighted_clusters", "request_mirror_policies")
        class RequestMirrorPolicy(_message.Message):
            __slots__ = ("cluster",)
            CLUSTER_FIELD_NUMBER: _ClassVar[int]
            cluster: str
            def __init__(self, cluster: _Optional[str] = ...) -> None: ...
        CLUSTER_FIELD_NUMBER: _ClassVar[int]
        WEIGHTED_CLUSTERS_FIELD_NUMBER: _ClassVar[int]
        REQUEST_MIRROR_POLICIES_FIELD_NUMBER: _ClassVar[int]
        cluster: str
        weighted_clusters: WeightedCluster
        request_mirror_policies: _containers.RepeatedCompositeFieldContainer[Route.RouteAction.RequestMirrorPolicy]
        def __init__(self, cluster: _Optional[str] = ..., weighted_clusters: _Optional[_Union[WeightedCluster, _Mapping]] = ..., request_mirror_policies: _Optional[_Iterable[_Union[Route.RouteAction.RequestMirrorPolicy, _Mapping]]] = ...) -> None: ...
    ROUTE_FIELD_NUMBER: _ClassVar[int]
    route: Route.RouteAction
    def __init__(self, route: _Optional[_Union[Route.RouteAction, _Mapping]] = ...) -> None: ...

class WeightedCluster(_message.Message):
    __slots__ = ("clusters",)
    class ClusterWeight(_message.Message):
        __slots__ = ("name",)
        NAME_FIELD_NUMBER: _ClassVar[int]
        name: str
        def __init__(self, name: _Optional[str] = ...) -> None: ...
    CLUSTERS_FIELD_NUMBER: _ClassVar[int]
    clusters: _containers.RepeatedCompositeFieldContainer[WeightedCluster.ClusterWeight]
    def __init__(self, clusters: _Optional[_Iterable[_Union[WeightedCluster.ClusterWeight, _Mapping]]] = ...) -> None: ...

class Listener(_message.Message):
    __slots__ = ("name", "address", "filter_chains", "use_original_dst", "listener_filters", "default_filter_chain", "stat_prefix", "enable_reuse_port")
    class FilterChain(_message.Message):
        __slots__ = ("filters", "name")
        FILTERS_FIELD_NUMBER: _ClassVar[int]
        NAME_FIELD_NUMBER: _ClassVar[int]
        filters: _containers.RepeatedCompositeFieldContainer[Listener.Filter]
        name: str
        def __init__(self, filters: _Optional[_Iterable[_Union[Listener.Filter, _Mapping]]] = ..., name: _Optional[str] = ...) -> None: ...
    class ListenerFilter(_message.Message):
        __slots__ = ("name", "typed_config")
        NAME_FIELD_NUMBER: _ClassVar[int]
        TYPED_CONFIG_FIELD_NUMBER: _ClassVar[int]
        name: str
        typed_config: _any_pb2.Any
        def __init__(self, name: _Optional[str] = ..., typed_config: _Optional[_Union[_any_pb2.Any, _Mapping]] = ...) -> None: ...
    class Filter(_message.Message):
        __slots__ = ("typed_config",)
        TYPED_CONFIG_FIELD_NUMBER: _ClassVar[int]
        typed_config: _any_pb2.Any
        def __init__(self, typed_config: _Optional[_Union[_any_pb2.Any, _Mapping]] = ...) -> None: ...
    NAME_FIELD_NUMBER: _ClassVar[int]
    ADDRESS_FIELD_NUMBER: _ClassVar[int]
    FILTER_CHAINS_FIELD_NUMBER: _ClassVar[int]
    USE_ORIGINAL_DST_FIELD_NUMBER: _ClassVar[int]
    LISTENER_FILTERS_FIELD_NUMBER: _ClassVar[int]
    DEFAULT_FILTER_CHAIN_FIELD_NUMBER: _ClassVar[int]
    STAT_PREFIX_FIELD_NUMBER: _ClassVar[int]
    ENABLE_REUSE_PORT_FIELD_NUMBER: _ClassVar[int]
    name: str
    address: Address
    filter_chains: _containers.RepeatedCompositeFieldContainer[Listener.FilterChain]
    use_original_dst: _wrappers_pb2.BoolValue
    listener_filters: _containers.RepeatedCompositeFieldContainer[Listener.ListenerFilter]
    default_filter_chain: Listener.FilterChain
    stat_prefix: str
    enable_reuse_port: _wrappers_pb2.BoolValue
    def __init__(self, name: _Optional[str] = ..., address: _Optional[_Union[Address, _Mapping]] = ..., filter_chains: _Optional[_Iterable[_Union[Listener.FilterChain, _Mapping]]] = ..., use_original_dst: _Optional[_Union[_wrappers_pb2.BoolValue, _Mapping]] = ..., listener_filters: _Optional[_Iterable[_Union[Listener.ListenerFilter, _Mapping]]] = ..., default_filter_chain: _Optional[_Union[Listener.FilterChain, _Mapping]] = ..., stat_prefix: _Optional[str] = ..., enable_reuse_port: _Optional[_Union[_wrappers_pb2.BoolValue, _Mapping]] = ...) -> None: ...

class Address(_message.Message):
    __slots__ = ("socket_address", "pipe")
    class SocketAddress(_message.Message):
        __slots__ = ("address",)
        ADDRESS_FIELD_NUMBER: _ClassVar[int]
        address: str
        def __init__(self, address: _Optional[str] = ...) -> None: ...
    class Pipe(_message.Message):
        __slots__ = ("path", "mode")
        PATH_FIELD_NUMBER: _ClassVar[int]
        MODE_FIELD_NUMBER: _ClassVar[int]
        path: str
        mode: int
        def __init__(self, path: _Optional[str] = ..., mode: _Optional[int] = ...) -> None: ...
    SOCKET_ADDRESS_FIELD_NUMBER: _ClassVar[int]
    PIPE_FIELD_NUMBER: _ClassVar[int]
    socket_address: Address.SocketAddress
    pipe: Address.Pipe
    def __init__(self, socket_address: _Optional[_Union[Address.SocketAddress, _Mapping]] = ..., pipe: _Optional[_Union[Address.Pipe, _Mapping]] = ...) -> None: ...

class TcpProxy(_message.Message):
    __slots__ = ("cluster", "weighted_clusters")
    CLUSTER_FIELD_NUMBER: _ClassVar[int]
    WEIGHTED_CLUSTERS_FIELD_NUMBER: _ClassVar[int]
    cluster: str
    weighted_clusters: WeightedCluster
    def __init__(self, cluster: _Optional[str] = ..., weighted_clusters: _Optional[_Union[WeightedCluster, _Mapping]] = ...) -> None: ...

class HttpConnectionManager(_message.Message):
    __slots__ = ("rds",)
    class Rds(_message.Message):
        __slots__ = ("route_config_name",)
        ROUTE_CONFIG_NAME_FIELD_NUMBER: _ClassVar[int]
        route_config_name: str
        def __init__(self, route_config_name: _Optional[str] = ...) -> None: ...
    RDS_FIELD_NUMBER: _ClassVar[int]
    rds: HttpConnectionManager.Rds
    def __init__(self, rds: _Optional[_Union[HttpConnectionManager.Rds, _Mapping]] = ...) -> None: ...

class Cluster(_message.Message):
    __slots__ = ("name", "circuit_breakers", "transport_socket", "alt_stat_name", "load_assignment")
    class CircuitBreakers(_message.Message):
        __slots__ = ("thresholds",)
        class Thresholds(_message.Message):
            __slots__ = ("max_connections", "max_pending_requests")
            MAX_CONNECTIONS_FIELD_NUMBER: _ClassVar[int]
            MAX_PENDING_REQUESTS_FIELD_NUMBER: _ClassVar[int]
            max_connections: _wrappers_pb2.UInt32Value
            max_pending_requests: _wrappers_pb2.UInt32Value
            def __init__(self, max_connections: _Optional[_Union[_wrappers_pb2.UInt32Value, _Mapping]] = ..., max_pending_requests: _Optional[_Union[_wrappers_pb2.UInt32Value, _Mapping]] = ...) -> None: ...
        THRESHOLDS_FIELD_NUMBER: _ClassVar[int]
        thresholds: _containers.RepeatedCompositeFieldContainer[Cluster.CircuitBreakers.Thresholds]
        def __init__(self, thresholds: _Optional[_Iterable[_Union[Cluster.CircuitBreakers.Thresholds, _Mapping]]] = ...) -> None: ...
    class ClusterLoadAssignment(_message.Message):
        __slots__ = ("cluster_name", "endpoints")
        CLUSTER_NAME_FIELD_NUMBER: _ClassVar[int]
        ENDPOINTS_FIELD_NUMBER: _ClassVar[int]
        cluster_name: str
        endpoints: _containers.RepeatedCompositeFieldContainer[Cluster.LocalityLbEndpoints]
        def __init__(self, cluster_name: _Optional[str] = ..., endpoints: _Optional[_Iterable[_Union[Cluster.LocalityLbEndpoints, _Mapping]]] = ...) -> None: ...
    class LocalityLbEndpoints(_message.Message):
        __slots__ = ("lb_endpoints",)
        LB_ENDPOINTS_FIELD_NUMBER: _ClassVar[int]
        lb_endpoints: _containers.RepeatedCompositeFieldContainer[Cluster.LbEndpoint]
        def __init__(self, lb_endpoints: _Optional[_Iterable[_Union[Cluster.LbEndpoint, _Mapping]]] = ...) -> None: ...
    class LbEndpoint(_message.Message):
        __slots__ = ("endpoint",)
        ENDPOINT_FIELD_NUMBER: _ClassVar[int]
        endpoint: Cluster.Endpoint
        def __init__(self, endpoint: _Optional[_Union[Cluster.Endpoint, _Mapping]] = ...) -> None: ...
    class Endpoint(_message.Message):
        __slots__ = ("address",)
        ADDRESS_FIELD_NUMBER: _ClassVar[int]
        address: Address
        def __init__(self, address: _Optional[_Union[Address, _Mapping]] = ...) -> None: ...
    NAME_FIELD_NUMBER: _ClassVar[int]
    CIRCUIT_BREAKERS_FIELD_NUMBER: _ClassVar[int]
    TRANSPORT_SOCKET_FIELD_NUMBER: _ClassVar[int]
    ALT_STAT_NAME_FIELD_NUMBER: _ClassVar[int]
    LOAD_ASSIGNMENT_FIELD_NUMBER: _ClassVar[int]
    name: str
    circuit_breakers: Cluster.CircuitBreakers
    transport_socket: TransportSocket
    alt_stat_name: str
    load_assignment: Cluster.ClusterLoadAssignment
    def __init__(self, name: _Optional[str] = ..., circuit_breakers: _Optional[_Union[Cluster.CircuitBreakers, _Mapping]] = ..., transport_socket: _Optional[_Union[TransportSocket, _Mapping]] = ..., alt_stat_name: _Optional[str] = ..., load_assignment: _Optional[_Union[Cluster.ClusterLoadAssignment, _Mapping]] = ...) -> None: ...

class TransportSocket(_message.Message):
    __slots__ = ("name", "typed_config")
    NAME_FIELD_NUMBER: _ClassVar[int]
    TYPED_CONFIG_FIELD_NUMBER: _ClassVar[int]
    name: str
    typed_config: _any_pb2.Any
    def __init__(self, name: _Optional[str] = ..., typed_config: _Optional[_Union[_any_pb2.Any, _Mapping]] = ...) -> None: ...

class ProxyProtocolUpstreamTransport(_message.Message):
    __slots__ = ("config", "transport_socket")
    class ProxyProtocolConfig(_message.Message):
        __slots__ = ()
        def __init__(self) -> None: ...
    CONFIG_FIELD_NUMBER: _ClassVar[int]
    TRANSPORT_SOCKET_FIELD_NUMBER: _ClassVar[int]
    config: ProxyProtocolUpstreamTransport.ProxyProtocolConfig
    transport_socket: TransportSocket
    def __init__(self, config: _Optional[_Union[ProxyProtocolUpstreamTransport.ProxyProtocolConfig, _Mapping]] = ..., transport_socket: _Optional[_Union[TransportSocket, _Mapping]] = ...) -> None: ...
