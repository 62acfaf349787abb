"""Lets Envoy start from its last configuration while discovery cannot be reached."""
