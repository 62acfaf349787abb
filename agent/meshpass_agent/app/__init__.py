"""The command line and all of the agent's wiring, in the order of start-up.

`main` picks the command. `launch` checks the settings and starts Envoy before gRPC is loaded.
`sidecar` then starts `certificates` and `proxy_services`. Each stage is imported only when its turn
comes, so that Envoy and the first CSR wait for as little as possible.
"""
