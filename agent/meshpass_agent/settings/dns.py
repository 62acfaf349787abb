"""The variables for the DNS proxy."""

from meshpass._internal.settings import Settings


class DnsSettings(Settings):
    pass
