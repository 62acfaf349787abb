"""CDS and EDS: Envoy's clusters and their endpoints.

`outbound.py` writes a service's cluster, with its DestinationRule from `traffic_policy.py`.
`local.py` has the application's, passthrough and black hole clusters, and `endpoints.py` is EDS.
"""
