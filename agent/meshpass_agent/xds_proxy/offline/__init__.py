"""Lets Envoy start from stored configuration while discovery is unreachable.

`recording` notes what Envoy accepts, `archive` writes it to the `database`, and `fallback` decides
when to `replay` it.
"""
