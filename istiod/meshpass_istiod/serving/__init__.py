"""Ports: the TLS front and the HTTP endpoints."""
