"""Applies EnvoyFilters' patches to finished resources. Start at `patcher.py`."""
