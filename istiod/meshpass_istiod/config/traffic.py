"""DestinationRule: how a destination is connected to."""

from meshpass_istiod.config.fields import Model


class DestinationRule(Model, frozen=True):
    pass


class LocalityLbSetting(Model, frozen=True):
    enabled: bool = True
