"""The mesh's services and workloads, whichever source they came from.

`catalog.py` keeps them current as objects change. `kube_services.py` and `service_entries.py` turn
the two kinds of service into definitions, `instances.py` holds the Pods and WorkloadEntries, and
`services.py` has the frozen values that translation reads.
"""
