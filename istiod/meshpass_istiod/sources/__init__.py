"""Where configuration comes from: a directory of files, and a cluster.

`files.py` and `cluster_source.py` follow them, and `registry.py` joins the two into one model.
Both judge each object with `parsing.py`, and keep its last good version with `last_good.py`.
`mesh_source.py` follows the mesh's settings.
"""
