"""The names by which a resource may refer to a Secret. Without a cluster, each names a folder."""

import re

from meshpass_istiod.config.fields import require

_SECRET_NAME = re.compile(r"[a-z0-9]([-a-z0-9.]*[a-z0-9])?")
_LONGEST_NAME = 246  # with -cacert after it, within Kubernetes' 253


def require_secret_name(name: str, field: str) -> None:
    require(_SECRET_NAME.fullmatch(name), field, f"{name!r} is not a Secret's name")
    require(len(name) <= _LONGEST_NAME, field, f"this is over {_LONGEST_NAME} characters")
