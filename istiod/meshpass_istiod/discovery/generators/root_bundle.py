"""The roots that agents hand to their workloads."""

from meshpass._internal import pem
from meshpass._internal.credential import Certificates
from meshpass._internal.xds import type_urls
from meshpass._internal.xds.resource import Resource
from meshpass._proto.root_bundle_pb2 import RootBundle


def root_bundle(mesh_roots: Certificates) -> Resource:
    texts = [pem.encode([root]).decode() for root in mesh_roots]
    bundle = RootBundle(ca_certificates_pem=texts, mesh_roots_pem=texts)
    return Resource("roots", bundle, type_urls.ROOT_BUNDLE)
