"""Reads files (`files.py`) or a cluster (`cluster.py`) into an inventory of objects.

`pod_templates.py` and `roles.py` answer questions about the workloads and RBAC roles in it.
"""
