"""Tells the world which roots are the mesh's, and tells the operator how the CA stands."""

from meshpass._internal import pem
from meshpass._internal.watched import at_each_change
from meshpass_istiod.assembly import Assembly
from meshpass_istiod.ca.keys import Keys
from meshpass_istiod.state_directory import PUBLISHED_ROOTS


async def start_publishing(parts: Assembly, keys: Keys) -> None:
    def publish() -> None:
        if parts.state and keys.roots.value:
            with parts.state.writing():
                parts.state.publish(PUBLISHED_ROOTS, pem.encode(keys.roots.value))

    publish()
    parts.run(at_each_change(publish, keys.roots))
