"""Resources for gRPC's own xDS client, which takes only a part of Envoy's API.

There is a file each for listeners, routes, clusters, TLS and RBAC.
"""
