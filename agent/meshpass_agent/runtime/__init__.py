"""What the agent's process needs whatever its settings.

`store` keeps state across restarts, `metrics` counts, `heap_trimmer` returns freed memory, `hooks`
runs local programs, `grpc_environment` prepares for gRPC's import, and `system_openssl` defers
OpenSSL's.
"""
