"""How the proxies and the configuration stand, for `meshpass status` and istioctl."""
