"""A small client of the Kubernetes API.

`api.py` makes the calls, over a `connection.py` that `kubeconfig.py` describes. `informer.py` keeps
a copy of one kind current, `cluster.py` holds the shared watches, and `lease.py` elects a leader.
"""
