"""`meshpass check`: finds what discovery and the injector would refuse or ignore.

`run.py` runs a whole check. It reads files or a cluster (`inputs/`), builds the mesh that discovery
would build (`mesh/`), and collects diagnostics about Istio's resources (`rules/`), Kubernetes' own
objects (`workloads/`), istiod's installation (`installation/`) and an upgrade (`upgrade/`).
"""
