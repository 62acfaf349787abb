"""The filters that enforce a workload's effective policy.

Listeners have the fixed filter slots of `slots.py`, and `extension_configs.py` fills them over ECDS
with the output of `rbac.py`, `jwt_authn.py`, `ext_authz.py`, `reserved_headers.py` and
`handshake.py`.
"""
