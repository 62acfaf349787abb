"""Turns Kubernetes Ingresses into the servers and routes of a gateway."""
