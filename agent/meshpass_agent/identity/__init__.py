"""The workload's key, certificate and trust bundle, wherever they come from.

`keeper` builds the parts. `rotation` renews the certificate through `ca_client`, `root_stream`
follows the trust bundle, and `workload` combines these with any mounted files into the one value
that is served.
"""
