"""Turns VirtualServices into routes.

`resolved_virtual_service.py` expands one VirtualService's names and delegates, and
`virtual_service_index.py` finds those that apply to a proxy. `virtual_service_to_routes.py` binds
their rules to clusters and virtual hosts, and `route_tables.py` assembles each listener's HTTP, TCP
and TLS routes. `xds.generators.routes` then writes the protos.
"""
