"""The secret discovery service, which hands Envoy its certificates.

`service` speaks the protocol, `catalog` holds the secrets, and `file_secrets` reads those that name
a file.
"""
