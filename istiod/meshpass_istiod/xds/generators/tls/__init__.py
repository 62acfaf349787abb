"""TLS transport sockets, and SDS.

`contexts.py` has the mesh's mutual TLS and TLS origination, `gateway.py` TLS termination, and
`secrets.py` a gateway's credentials. `server_identities.py` excludes revoked servers.
"""
