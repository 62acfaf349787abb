"""Finds the clusters and the Secrets that a patch's value refers to, to send them with it."""

import re
from typing import Any

from meshpass_istiod.config.conversion import as_list, mappings_in
from meshpass_istiod.config.envoy_filter.values import ROOTS_SCHEME
from meshpass_istiod.ir.credential_names import key_pair_name
from meshpass_istiod.ir.patches import ANY_CLUSTER

_CLUSTER = re.compile(r"outbound\|([0-9]{1,5}\|[\w.-]*\|[\w.*-]*\w(?![\w.-]))?", re.ASCII)
# With these, the traffic itself says where it goes.
_CHOOSING = re.compile(
    r"cluster_?header|cluster_?specifier_?plugin|sni_cluster|envoy\.tcp_proxy\.cluster", re.I
)
# A name with a slash or a colon would be another namespace's.
_SECRET = re.compile(r"kubernetes://([a-z0-9][a-z0-9.-]*)")


def clusters_in(value: Any) -> frozenset[str]:
    """Reads scripts too. A name that one puts together from parts could be any cluster's."""
    text = str(value)
    named = {found[0] if found[1] else ANY_CLUSTER for found in _CLUSTER.finditer(text)}
    return frozenset(named | ({ANY_CLUSTER} if _CHOOSING.search(text) else set()))


def secrets_in(value: Any) -> frozenset[str]:
    """Returns SDS names, for Secrets in the namespace of whichever proxy gets the patch."""
    found = set()
    for field, given in (pair for item in mappings_in(value) for pair in item.items()):
        spelled = field.replace("_", "").lower()
        for config in as_list(given) if "sdssecretconfig" in spelled else ():
            if isinstance(config, dict) and (name := _SECRET.fullmatch(str(config.get("name")))):
                is_roots = spelled.startswith("validationcontext")
                found.add(ROOTS_SCHEME + name[1] if is_roots else key_pair_name(name[1]))
    return frozenset(found)
