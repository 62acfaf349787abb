"""How the proxies and the configuration stand, for `meshpass status` and istioctl.

`inspector.py` answers for one istiod, in the types of `facts.py`, and `detail.py` describes one
proxy. In a cluster, `queries.py` asks every replica, and `overview.py` joins their answers.
"""
