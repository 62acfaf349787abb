"""Tells the variables that the kubelet sets for each Service from a program's settings.

A Service named `envoy-prometheus` gives every pod of its namespace
`ENVOY_PROMETHEUS_PORT=tcp://10.96.0.7:80`, which nobody meant as a setting.
"""

import re
from collections.abc import Mapping

_ADDRESS = re.compile(r"(tcp|udp|sctp)://\S+:[0-9]+")
_NUMBERED = r"PORT_[0-9]+_(?:TCP|UDP|SCTP)"
_HAS_ADDRESS = re.compile(rf"(.+)_(?:PORT|{_NUMBERED})")
_BEFORE_SUFFIX = re.compile(
    rf"_(?=(?:SERVICE_HOST|SERVICE_PORT(?:_.+)?|{_NUMBERED}(?:_PROTO|_PORT|_ADDR)?)$)"
)


def without_service_links(environment: Mapping[str, str]) -> dict[str, str]:
    """Keeps the API server's links, and a NAME_PORT that the pod has set to a value of its own."""
    addresses = {
        name: match[1]
        for name, value in environment.items()
        if _ADDRESS.fullmatch(value) and (match := _HAS_ADDRESS.fullmatch(name))
    }
    services = {x for x in addresses.values() if f"{x}_SERVICE_HOST" in environment}
    services.discard("KUBERNETES")
    return {
        name: value
        for name, value in environment.items()
        if addresses.get(name) not in services
        and not any(name[: cut.start()] in services for cut in _BEFORE_SUFFIX.finditer(name))
    }
