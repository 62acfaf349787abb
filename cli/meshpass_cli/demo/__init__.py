"""`meshpass demo`: a small mesh of real processes on loopback.

`mesh` starts the processes, and `scenes` shows what the mesh does.
"""
