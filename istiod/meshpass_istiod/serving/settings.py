"""The variables that set the limits. `--help` reads them without the `istiod` extra."""

from meshpass._internal.settings import Setting, Settings, integer


class LimitSettings(Settings):
    connections = Setting(
        "MESHPASS_MAX_CONNECTIONS",
        integer(2, 1_000_000),
        "20000",
        "The most connections, and the most xDS streams, on each gRPC port. A sidecar uses two.",
    )
    per_identity = Setting(
        "MESHPASS_MAX_CONNECTIONS_PER_IDENTITY",
        integer(1, 1_000_000),
        "10000",
        "The most of those that one identity may hold. It never gets over three quarters of all.",
    )
