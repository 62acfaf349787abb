"""What istiod's replicas tell each other, and how they even out their connections.

Each replica writes a report (`report.py`) to a shared ConfigMap (`status_store.py`). `replies.py`
checks the version of what a replica says. `spreading.py` moves streams off a replica with too many.
`staleness.py` drains a stale replica if one of its `peers.py` tells `probe.py` that it is current.
"""
