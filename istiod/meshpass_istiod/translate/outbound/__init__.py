"""Decides how a proxy reaches other services.

`view.py` holds the resources that all proxies of one scope share. `listeners.py` plans their
listeners, `clusters.py` their clusters, and `assignments.py` their endpoints.
`destination_rules.py` selects the DestinationRule, and `service.py` caches what is built for each
service.
"""
