"""Relays ADS between the proxy and discovery, as raw bytes.

`relay` serves the socket, and `conversation` carries one stream. `internal_subscriptions` adds the
agent's own types to it. `offline/` replays stored configuration while discovery is unreachable, and
`on_demand/` keeps the services that Envoy has not loaded. `grpc_bootstrap` tells proxyless gRPC
where the socket is.
"""
