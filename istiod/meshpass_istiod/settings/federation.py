"""The environment variables of the SPIFFE bundle endpoint."""

from meshpass._internal.settings import Setting, Settings, duration

_LONGEST_HINT = 20 * 60  # three of these fit in the notice of a new JWT key


def _refresh_hint(text: str) -> int:
    if (seconds := duration(at_least=1)(text)) > _LONGEST_HINT:
        raise ValueError("expected at most 20m")
    return round(seconds)


class FederationSettings(Settings):
    refresh_hint = Setting(
        "MESHPASS_BUNDLE_REFRESH_HINT",
        _refresh_hint,
        "5m",
        "How often other trust domains should fetch the bundle at --bundleEndpointAddr. "
        "A rotation publishes a new root for three times this long before it signs.",
    )
