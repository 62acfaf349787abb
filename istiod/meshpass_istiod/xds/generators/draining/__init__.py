"""Changes finished listeners so that Envoy ends the open connections that are now refused.

`chains.py` finds the filter chains that enforce policies, and `listeners.py` marks those to drain
after a revocation or a new policy. `compromise.py` marks them after a root is compromised.
"""
