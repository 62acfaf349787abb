"""Envoy's bootstrap and its life as a process."""
