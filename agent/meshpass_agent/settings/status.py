"""The variables for application probes and merged metrics."""

from meshpass._internal.settings import Settings


class StatusSettings(Settings):
    pass
