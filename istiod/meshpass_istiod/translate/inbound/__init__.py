"""Decides how a sidecar accepts connections for its application.

`ports.py` plans the inbound listeners and clusters, `peer_authentication.py` gives each port's
mutual TLS mode, and `trusted_proxies.py` says how much of X-Forwarded-For is trusted.
"""
