"""DestinationRule: its model (`spec.py`), and the load balancing, TLS and connection limits of its
traffic policy.
"""
