"""The names that a proxy's agent answers DNS queries for."""

from meshpass._internal.xds import type_urls
from meshpass._internal.xds.resource import Resource
from meshpass._proto.name_table_pb2 import NameTable
from meshpass_istiod.discovery.scope import Scope


def name_table(scope: Scope) -> Resource:
    return Resource("names", NameTable(), type_urls.NAME_TABLE)
