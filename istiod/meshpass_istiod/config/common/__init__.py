"""The parts of a model that several kinds share.

These are headers, policy selectors, port protocols, TLS parameters and workload names.
"""
