"""SPIFFE federation.

`endpoint.py` serves this mesh's bundle, and `endpoint_client.py` fetches another trust domain's.
`bundles.py` follows those for agents, and `store.py` keeps them across restarts.
"""
