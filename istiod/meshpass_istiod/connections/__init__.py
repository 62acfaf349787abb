"""The ADS connections that are open at this replica.

`registry.py` has the one list of them. The xDS server adds to it. Root rotation, `meshpass status`,
the shutdown drain and the spreading of streams among replicas all read it.
"""
