"""The DNS proxy, which answers for the mesh's names and forwards the rest.

`proxy` is the entry point, `names` indexes istiod's name table, `forwarder` asks other nameservers,
and `udp` and `tcp` listen.
"""
