"""Replaces the mesh's root with no moment at which two proxies distrust each other.

`driver.py` carries out the operator's `orders.py` and advances the steps. On each replica,
`tracker.py` reports the `pending_workloads.py`, and `progress.py` decides when a step is over.
"""
