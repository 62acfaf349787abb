"""Finds out who is calling the CA or the xDS server.

`authenticator.py` turns a credential into a `Caller`. It uses one verifier for each kind:
`client_certificates.py`, `mesh_tokens.py`, `kubernetes.py` and `oidc.py`.
"""
