"""Local networking: the agent's Unix sockets, its TCP connections and this host's addresses.

`sockets` and `local_servers` create the sockets and serve gRPC on them. `operators` tells which
user is calling a loopback port.
"""
