"""VirtualService: how requests are matched and where they go."""

from meshpass_istiod.config.fields import Model


class VirtualService(Model, frozen=True):
    pass
