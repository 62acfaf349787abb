"""The implementation of `meshpass.Identity`.

`identity` is the public class. `socket_source` and `file_source` follow the credential,
`tls_context` turns it into `ssl` contexts, and `grpc_bridge` connects those to grpcio.
"""
