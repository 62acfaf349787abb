"""Istio's kinds, and the rules that make one valid."""
