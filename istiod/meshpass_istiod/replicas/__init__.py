"""What istiod's replicas tell each other, and how they even out their connections.

Each replica writes a report (`report.py`) to a shared ConfigMap (`status_store.py`). `replies.py`
checks the version of what a replica says. `spreading.py` moves streams off a replica with too many.
"""
