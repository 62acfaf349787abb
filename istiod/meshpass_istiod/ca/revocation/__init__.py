"""The identities that the operator has shut out of the mesh.

`revocation_list.py` is the stored list. `revocations.py` follows it and keeps its backup.
"""
