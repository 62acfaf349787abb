"""The variables for connections to the CA and to discovery."""

from meshpass._internal.grpc_settings import GrpcSettings
from meshpass._internal.settings import Setting
from meshpass._internal.sidecar import variables
from meshpass_agent.settings import parsers


class ConnectionSettings(GrpcSettings):
    ca_root = Setting(
        "CA_ROOT_CA",
        str,
        "",
        "The file of roots that verify the CA, or SYSTEM for the operating system's roots.",
    )
    xds_root = Setting(
        "XDS_ROOT_CA",
        str,
        "",
        "The file of roots that verify the xDS server, or SYSTEM for the operating system's roots.",
    )
    cert_provider = Setting(
        "PILOT_CERT_PROVIDER",
        str,
        "istiod",
        "Where the default root for verifying istiod comes from: custom reads it from "
        "./etc/certs, and none means that there is no default.",
    )
    server_name = Setting(
        "ISTIOD_SAN",
        parsers.header_value,
        "",
        "The name to expect in istiod's certificate (default: the host in its address).",
    )
    cluster_id = Setting(
        variables.CLUSTER_ID,
        parsers.header_value,
        "",
        "The cluster ID that the agent sends in the clusterid header.",
    )
    failover = Setting(
        "MESHPASS_FAILOVER_ADDRESSES",
        parsers.addresses,
        "",
        "More istiod addresses to fail over to for xDS and CSRs, separated by commas.",
    )
