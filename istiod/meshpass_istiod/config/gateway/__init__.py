"""Istio's Gateway: its model (`spec.py`), and the TLS settings of its servers."""
