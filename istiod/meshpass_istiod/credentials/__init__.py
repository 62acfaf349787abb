"""The certificates that resources name by `credentialName`, which istiod serves over SDS.

`controller.py` follows those that connected proxies need, in a cluster's `secrets.py` or in a
folder (`sources.py`). `permissions.py` and `ca_keys.py` decide what a proxy may be given.
"""
