"""The variables by which both daemons tune gRPC."""

from meshpass._internal.settings import Setting, Settings, duration, integer


class GrpcSettings(Settings):
    keepalive_interval = Setting(
        "GRPC_KEEPALIVE_INTERVAL",
        duration(at_least=1),
        "30s",
        "How long a gRPC connection may be idle before a keepalive ping is sent.",
    )
    keepalive_timeout = Setting(
        "GRPC_KEEPALIVE_TIMEOUT",
        duration(at_least=1),
        "10s",
        "How long a ping may go unanswered before the connection is closed.",
    )
    max_message_bytes = Setting(
        "ISTIO_GPRC_MAXRECVMSGSIZE",
        integer(1024, 2**31 - 1),
        "67108864",
        "The largest gRPC message to accept, in bytes. GPRC is Istio's spelling.",
    )
