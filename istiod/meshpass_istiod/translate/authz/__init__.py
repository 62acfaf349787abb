"""Decides which AuthorizationPolicies and RequestAuthentications apply to a workload.

`selection.py` gives its effective policy, `providers.py` finds the external authorizer of its
CUSTOM policies, and `limitations.py` reports what its proxy cannot enforce as written.
"""
