"""What the tests of DNS names, limits and late renewals share."""

import json

import yaml
from google.protobuf.struct_pb2 import Struct

from meshpass._internal import rpc
from tests.istiod.authn.test_authentication import channel_as
from tests.support import pki
from tests.support.calls import sign_on
from tests.support.programs import save


def asking(*names):
    metadata = Struct()
    metadata[rpc.CSR_DNS_NAMES] = ",".join(names)
    return metadata


def istiod_with(world, settings, **variables):
    """Returns a ready istiod, whose `set_mesh` replaces the mesh's settings."""
    path = world.new_folder("mesh") / "mesh.yaml"
    istiod = world.istiod(f"--meshConfig={path}", **variables)
    istiod.set_mesh = lambda new: save(path, yaml.safe_dump(new))
    istiod.set_mesh(settings)
    return istiod.start().ready()


def renew(istiod, leaf, **fields):
    """Returns the next certificate with its key, for a call that shows `leaf`."""
    key = pki.new_key()
    with channel_as(istiod, leaf) as channel:
        new, *_, root = sign_on(channel, csr=pki.csr_for(key), **fields)
    return pki.Leaf(key, [new], root)


def audit_of(istiod, certificate):
    line = istiod.wait_for_log(f'"serial": ?"{certificate.serial_number:x}"')
    return json.loads(line.split("\t")[4])
