"""The variables for connections to the CA and to discovery."""

from meshpass._internal.grpc_settings import GrpcSettings
from meshpass._internal.settings import Setting
from meshpass._internal.sidecar import variables
from meshpass_agent.settings import parsers


class ConnectionSettings(GrpcSettings):
    ca_root = Setting("CA_ROOT_CA", str, "", "The file of roots that verify the CA, or SYSTEM.")
    xds_root = Setting(
        "XDS_ROOT_CA", str, "", "The file of roots that verify discovery, or SYSTEM."
    )
    cert_provider = Setting(
        "PILOT_CERT_PROVIDER",
        str,
        "istiod",
        "custom takes the CA's root from ./etc/certs; none allows no default root.",
    )
    server_name = Setting(
        "ISTIOD_SAN",
        parsers.header_value,
        "",
        "The name in istiod's certificate, if it is not the address's host.",
    )
    cluster_id = Setting(
        variables.CLUSTER_ID, parsers.header_value, "", "Sent as the clusterid header."
    )
    failover = Setting(
        "MESHPASS_FAILOVER_ADDRESSES",
        parsers.addresses,
        "",
        "Further control planes, separated by commas, for discovery and for CSRs.",
    )
