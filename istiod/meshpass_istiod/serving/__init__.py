"""The serving certificate and the HTTP endpoints."""
