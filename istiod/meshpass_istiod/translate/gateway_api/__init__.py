"""Decides what the Kubernetes Gateway API's resources mean, for proxies and for status alike."""
