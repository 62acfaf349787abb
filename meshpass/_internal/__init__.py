"""What the agent, istiod and the CLI share. It is private, and may change in any release.

`xds/` has the protocol's rules, and `sidecar/` what the agent and the injector agree on. The other
modules are plumbing for certificates, files, gRPC, logs, settings and tasks.
"""
