"""Certificate rules and files that both `identity` and `control_plane` need.

`trust` decides which roots verify workloads and which verify istiod. `reply` checks what the CA
returns, and `mounted` and `root_files` find certificates on disk.
"""
