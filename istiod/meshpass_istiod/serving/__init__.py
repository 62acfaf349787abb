"""Plumbing for istiod's ports.

`http.py` serves HTTP routes, and `tls_contexts.py` gives each connection its TLS settings.
`calls.py` counts the calls that a shutdown lets finish, and `metrics.py` has the metric types.
"""
