"""Checks how Istio's resources fit together: what they refer to, and where they conflict.

`translation.py` reports what discovery itself finds. The other modules look further than it does.
"""
