"""The first step of docs/guides/moving-from-istio.md, in a mesh of Istio's own programs."""

from tests.istiod.check.checking import assert_says
from tests.kubernetes.test_moving import Mesh
from tests.support.extensions import answering, envoy_filter, patch
from tests.support.upstream import needs_upstream


@needs_upstream
def test_a_plain_mesh_passes_and_an_invalid_envoy_filter_does_not(world):
    mesh = Mesh(world)

    plain = mesh.follow("Check the mesh")
    # Istio admits this, but the name is that of a filter which enforces policies.
    mesh.node.apply(envoy_filter(patch(answering(403, "http-deny")), name="a"))
    tweaked = mesh.node.run("meshpass", "check", "--cluster", check=False)

    assert_says(plain.stdout.splitlines(), ("objects: no findings",))
    assert tweaked.returncode == 3
    assert_says(tweaked.stdout.splitlines(), ("error: EnvoyFilter shop/a",), ("1 error",))
