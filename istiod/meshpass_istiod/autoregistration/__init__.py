"""Gives a VM a WorkloadEntry while its proxy is connected, and records its health there.

`registration.py` is the controller. `entries.py` decides what a VM may register, and
`entry_store.py` writes it. `returning_vms.py` waits for VMs after a start with no cluster.
"""
