"""The implementation of `meshpass.Identity`.

`identity` is the public class. `follower` holds the credential that `socket_source` or
`file_source` gives it, `tls_context` turns that into `ssl` contexts, and `grpc_bridge` connects
those to grpcio. `per_process` lets each of them start again in a forked child.
"""
