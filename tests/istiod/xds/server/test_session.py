from envoy.config.cluster.v3.cluster_pb2 import Cluster

from meshpass._internal.xds import type_urls
from meshpass._internal.xds.resource import Resource
from meshpass._internal.xds.table import Table
from meshpass._internal.xds.variants import DELTA
from meshpass_istiod.xds.server.session import Session


def test_a_client_that_asks_for_no_endpoints_is_not_owed_those_of_removed_clusters():
    session = Session(DELTA)
    session.receive(DELTA.request(type_url=type_urls.CLUSTER))

    for name in ("first", "second", "third"):
        tables = (Table({name: Resource(name, Cluster(name=name))}),)
        session.look_again_at_all()
        ((_, response),) = session.responses(lambda _, tables=tables: tables, None)
        nonce = DELTA.response.FromString(response.payload).nonce
        session.receive(DELTA.request(type_url=type_urls.CLUSTER, response_nonce=nonce))

    assert session._warming == {"third"}
