"""LDS: Envoy's listeners and filter chains.

`inbound.py` and `outbound.py` are a sidecar's, `gateway.py` is a gateway's, and `filters.py` has
the filters that they share.
"""
