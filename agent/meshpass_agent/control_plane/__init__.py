"""How the agent reaches the CA and discovery, and proves who it is.

`targets` says where they are, `dialer` connects with the `token` or one of the `certificates`, and
`ads_stream` is one xDS stream. `error_text` classifies gRPC's failures.
"""
