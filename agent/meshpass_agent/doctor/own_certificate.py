"""Finds the certificate with which the agent authenticates in place of its mesh token."""

from contextlib import suppress
from functools import cache

from meshpass._internal.credential import KeyPair
from meshpass._internal.errors import MeshpassError
from meshpass._internal.files import has_content
from meshpass._internal.sidecar import paths
from meshpass_agent.control_plane.certificates import OwnCertificate
from meshpass_agent.control_plane.token import TokenFile
from meshpass_agent.doctor.keys import served_credential
from meshpass_agent.doctor.sidecar import ExaminedSidecar
from meshpass_agent.doctor.store import kept_pair


def own_certificate(sidecar: ExaminedSidecar) -> OwnCertificate | None:
    """Returns the running agent's certificate, or else the one that it would have at its next
    start.
    """
    if not sidecar.plan.ca:
        return None
    issued = cache(lambda: _served_pair(sidecar) if sidecar.is_up else kept_pair(sidecar.plan))
    own = OwnCertificate(sidecar.config, TokenFile(paths.TOKEN), issued)
    own.pair()  # This blocks, so it must come before the probes' event loop starts.
    return own


def _served_pair(sidecar: ExaminedSidecar) -> KeyPair | None:
    mounted, seconds = sidecar.plan.mounted, sidecar.patience / 6
    if mounted and has_content(mounted.key):
        return None
    with suppress(MeshpassError):
        return served_credential(sidecar.config.workload_socket, seconds).pair
    return None
