"""AuthorizationPolicy: its model (`spec.py`), what its rules can match on (`attributes.py`), and
the values that can never match (`dead_values.py`).
"""
