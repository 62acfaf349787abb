"""Names the Deployment, Service and service account that a Gateway owns."""

import hashlib
import re

LONGEST_NAME = 63  # of a Service, and of a label's value


def deployment_name(gateway: str, class_name: str) -> str:
    """Returns `<gateway>-<class>`, or a name with its hash if no Service can be called that."""
    name = f"{gateway}-{class_name}"
    if len(name) <= LONGEST_NAME and re.fullmatch("[a-z][-a-z0-9]*", name):
        return name
    stem = re.sub("[^a-z0-9]", "-", name if name[0].islower() else f"gateway-{name}")
    return f"{stem[: LONGEST_NAME - 9]}-{hashlib.sha256(name.encode()).hexdigest()[:8]}"
