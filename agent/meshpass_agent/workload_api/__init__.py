"""The SPIFFE Workload API, on the same socket as SDS.

`service` serves X.509 SVIDs and bundles, and `revocations` the list of revoked identities.
"""
