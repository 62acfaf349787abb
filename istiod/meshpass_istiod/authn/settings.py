"""The variables that say who may call, and how often."""

from meshpass._internal.settings import Settings


class AuthnSettings(Settings):
    pass
