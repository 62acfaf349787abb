"""What an operator may ask of istiod, by a socket in the state directory or through a cluster.

`sockets.py` has the owner-only sockets. `remote.py` is the command's side, and `mesh_status.py`
gathers every replica's CA report. `status/` answers `meshpass status` and istioctl.
"""
